#include "server/prompts.h"

#include <fmt/format.h>

#include <utility>

#include "server/api_error.h"

namespace ingot::server {
namespace {

// A prompt is counted up to this many contexts, so that its error can say by how much it is too
// long.
constexpr int64_t counted_contexts = 2;

[[noreturn]] void refuse_length(const Service& service, const std::string& count) {
  throw ApiError(
      400, "context_length_exceeded",
      fmt::format("the prompt has {} tokens and the context is {}", count, service.context));
}

/// A template may drop the assistant's reasoning, so only the others' texts count.
size_t shown_bytes(const JsonValue& value) {
  if (value.is_text()) return value.text().size();
  size_t total = 0;
  for (const JsonValue& item : value.is_list() ? value.items() : std::vector<JsonValue>()) {
    const auto is = [&](const char* key, const char* text) {
      return item[key].is_text() && item[key].text() == text;
    };
    if (!item.is_object() || is("role", "assistant") || is("type", "reasoning")) continue;
    for (const char* key : {"content", "text", "output"}) total += shown_bytes(item[key]);
  }
  return total;
}

}  // namespace

// Normalizing may leave a third of a text's bytes.
void require_fitting_size(const Service& service, const JsonValue& messages) {
  const size_t least_tokens = shown_bytes(messages) / (3 * service.tokenizer.longest_token_bytes());
  if (std::cmp_greater(least_tokens, service.context))
    refuse_length(service, fmt::format("over {}", service.context));
}

void require_fitting(const Service& service, const std::function<size_t(int64_t)>& encode) {
  const int64_t most = counted_contexts * service.context;
  try {
    const size_t count = encode(most);
    if (std::cmp_greater(count, service.context)) refuse_length(service, std::to_string(count));
  } catch (const TextTooLong&) {
    refuse_length(service, fmt::format("over {}", most));
  }
}

std::vector<JsonValue> inputs_of(const JsonValue& value, size_t most) {
  if (value.is_list() && value.size() == 0) value.reject("which is empty");
  const bool has_several = value.is_list() && (value.front().is_text() || value.front().is_list());
  if (has_several && value.size() > most)
    value.reject(fmt::format("which has over {} inputs", most));
  return has_several ? value.items() : std::vector{value};
}

std::vector<int32_t> read_input(const Service& service, const JsonValue& input) {
  std::vector<int32_t> ids;
  if (!input.is_list()) {
    require_fitting_size(service, input);
    require_fitting(service, [&](int64_t max_tokens) {
      ids = service.tokenizer.encode(input.text(), {.max_tokens = max_tokens});
      return ids.size();
    });
    return ids.empty() ? encode_prompt(service.config, service.tokenizer, "") : ids;
  }
  require_fitting(service, [&](int64_t) { return input.size(); });
  for (const JsonValue& id : input.items())
    ids.push_back(static_cast<int32_t>(id.integer(0, service.config.vocabulary_size - 1)));
  if (ids.empty()) input.reject("which is empty");
  return ids;
}

}  // namespace ingot::server
