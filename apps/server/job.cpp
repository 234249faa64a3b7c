#include "server/job.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/json.h"
#include "server/api_error.h"

namespace ingot::server {
namespace {

constexpr JsonLimits body_limits{.values = 1 << 20, .keys = 32768};
constexpr size_t max_inputs = 256;
constexpr int64_t max_replies_per_prompt = 16;
constexpr size_t max_stop_strings = 16;
constexpr size_t max_stop_bytes = 1024;
constexpr int64_t max_likeliest = 20;
// A prompt is counted up to this many contexts, so that its error can say by how much it is too
// long.
constexpr int64_t counted_contexts = 2;
// OpenAI's default for completions. A chat's is whatever the context leaves.
constexpr int64_t default_completion_tokens = 16;

class Body {
 public:
  explicit Body(std::string_view text)
      : text_(text), root_(JsonValue::parse(text, "the request", body_limits).watched()) {}

  const JsonValue& root() const { return root_; }

  JsonValue operator[](std::string_view key) const { return root_[key]; }

  /// With its keys in their order, which templates and schemas show. Empty if it is absent.
  std::string json_at(const char* pointer) {
    if (ordered_.is_null()) ordered_ = nlohmann::ordered_json::parse(text_);
    const nlohmann::ordered_json::json_pointer place(pointer);
    return ordered_.contains(place) && !ordered_[place].is_null() ? ordered_[place].dump() : "";
  }

 private:
  std::string_view text_;
  JsonValue root_;
  nlohmann::ordered_json ordered_;
};

JsonValue required(const JsonValue& value, const char* key) {
  if (!value.present()) fail("the request lacks {}", key);
  return value;
}

[[noreturn]] void refuse_length(const Service& service, const std::string& count) {
  throw ApiError(
      400, "context_length_exceeded",
      fmt::format("the prompt has {} tokens and the context is {}", count, service.context));
}

/// Before anything is spent on it. Normalizing may leave a third of a text's bytes.
void require_fitting_size(const Service& service, size_t size_bytes) {
  if (std::cmp_less_equal(size_bytes / (3 * service.tokenizer.longest_token_bytes()),
                          service.context))
    return;
  refuse_length(service, fmt::format("over {}", service.context));
}

/// `encode` takes the number of tokens at which it may give up.
std::vector<int32_t> fitting(const Service& service,
                             const std::function<std::vector<int32_t>(int64_t)>& encode) {
  const int64_t most = counted_contexts * service.context;
  try {
    std::vector<int32_t> ids = encode(most);
    if (std::ssize(ids) > service.context) refuse_length(service, std::to_string(ids.size()));
    return ids;
  } catch (const TextTooLong&) {
    refuse_length(service, fmt::format("over {}", most));
  }
}

std::vector<int32_t> read_input(const Service& service, const JsonValue& input,
                                int64_t max_tokens) {
  if (!input.is_list()) {
    require_fitting_size(service, input.text().size());
    const std::vector<int32_t> ids =
        service.tokenizer.encode(input.text(), {.max_tokens = max_tokens});
    return ids.empty() ? encode_prompt(service.config, service.tokenizer, "") : ids;
  }
  if (std::cmp_greater(input.size(), service.context))
    refuse_length(service, std::to_string(input.size()));
  std::vector<int32_t> ids;
  for (const JsonValue& id : input.items()) {
    ids.push_back(static_cast<int32_t>(id.integer(0, service.config.vocabulary_size - 1)));
  }
  if (ids.empty()) input.reject("which is empty");
  return ids;
}

/// A template may drop the assistant's reasoning, so only the others' texts count.
size_t shown_bytes(const JsonValue& messages) {
  size_t total = 0;
  for (const JsonValue& message : messages.items()) {
    if (!message.is_object() || !message["role"].is_text() || message["role"].text() == "assistant")
      continue;
    const JsonValue content = message["content"];
    if (content.is_text()) total += content.text().size();
    for (const JsonValue& part : content.is_list() ? content.items() : std::vector<JsonValue>()) {
      if (part.is_object() && part["text"].is_text()) total += part["text"].text().size();
    }
  }
  return total;
}

/// A text, a list of ids, or a list of either.
std::vector<std::vector<int32_t>> read_inputs(const Service& service, const JsonValue& value) {
  if (value.is_list() && value.size() == 0) value.reject("which is empty");
  const bool has_several = value.is_list() && (value.front().is_text() || value.front().is_list());
  if (has_several && value.size() > max_inputs)
    value.reject(fmt::format("which has over {} inputs", max_inputs));
  std::vector<std::vector<int32_t>> results;
  for (const JsonValue& input : has_several ? value.items() : std::vector{value}) {
    results.push_back(fitting(service, std::bind_front(read_input, std::cref(service), input)));
  }
  return results;
}

SamplingOptions read_sampling(const Service& service, const Body& body) {
  SamplingOptions sampling = recommended_sampling(service.config);
  const auto read = [&](const char* key, float& target) {
    constexpr double largest = 1e30;
    target = static_cast<float>(std::clamp(body[key].number_or(target), -largest, largest));
  };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("presence_penalty", sampling.presence_penalty);
  if (body["top_k"].present())
    sampling.top_k = std::max<int64_t>(body["top_k"].integer(-1, INT32_MAX), 0);
  sampling.seed =
      body["seed"].present() ? body["seed"].integer(INT64_MIN, INT64_MAX) : std::random_device()();
  return sampling;
}

std::vector<std::string> read_stop(const JsonValue& stop) {
  std::vector<std::string> texts;
  for (const JsonValue& item : stop.is_text() ? std::vector{stop} : stop.items()) {
    if (item.text().size() > max_stop_bytes)
      item.reject(fmt::format("which is over {} bytes", max_stop_bytes));
    if (!item.text().empty()) texts.push_back(item.text());
  }
  if (texts.size() > max_stop_strings)
    stop.reject(fmt::format("which has over {} texts", max_stop_strings));
  return texts;
}

std::optional<Grammar> read_grammar(Body& body) {
  const JsonValue type = body["response_format"]["type"];
  const std::string format = type.text_or("text");
  if (body["grammar"].present()) {
    if (format != "text") type.reject("which cannot go with a grammar");
    return Grammar::from_gbnf(body["grammar"].text());
  }
  if (format == "text") return std::nullopt;
  if (format == "json_object") return Grammar::from_json_schema(R"({"type": "object"})");
  if (format != "json_schema") type.reject_as_unimplemented();
  required(body["response_format"]["json_schema"]["schema"], "response_format.json_schema.schema");
  return Grammar::from_json_schema(body.json_at("/response_format/json_schema/schema"));
}

/// A template that has no use for `reasoning_effort` is of a model that has none.
std::string template_variables(Body& body) {
  std::string given = body.json_at("/chat_template_kwargs");
  const JsonValue effort = body["reasoning_effort"];
  if (!effort.present()) return given;
  nlohmann::ordered_json variables = nlohmann::ordered_json::parse(given.empty() ? "{}" : given);
  if (!variables.is_object()) body["chat_template_kwargs"].reject("but should be an object");
  variables.emplace("reasoning_effort", effort.text());
  variables.emplace("enable_thinking", effort.text() != "none");
  return variables.dump();
}

/// Reads what both kinds of request have in common.
Job make_job(const Service& service, Body& body, const std::vector<std::vector<int32_t>>& prompts,
             GenerateOptions options) {
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (body[key].present()) options.max_tokens = body[key].integer(0, INT32_MAX);
  }
  options.sampling = read_sampling(service, body);
  options.stop = read_stop(body["stop"]);
  options.ignore_end = body["ignore_eos"].boolean_or(false);
  if (std::optional<Grammar> grammar = read_grammar(body)) {
    if (options.grammar)
      fail("a tool_choice that forces a call cannot go with a grammar or a response_format");
    options.grammar = std::move(grammar);
  }

  Job job{.streams = body["stream"].boolean_or(false),
          .streams_usage = body["stream_options"]["include_usage"].boolean_or(false)};
  if (body["n"].present()) job.replies_per_prompt = body["n"].integer(1, max_replies_per_prompt);
  if (body["best_of"].number_or(1) > body["n"].number_or(1))
    body["best_of"].reject_as_unimplemented();
  service.other_fields.check(body.root());
  for (const std::vector<int32_t>& prompt : prompts) {
    job.prompt_tokens += std::ssize(prompt);
    for (size_t i = 0; i < job.replies_per_prompt; ++i) {
      job.orders.push_back({prompt, options});
      job.orders.back().options.sampling.seed += i;
    }
  }
  return job;
}

}  // namespace

Service::Service(Language language, ModelConfig model_config, std::string name,
                 int64_t context_tokens)
    : Language(std::move(language)),
      config(std::move(model_config)),
      model_name(std::move(name)),
      context(context_tokens) {
  if (!chat_template) return;
  try {
    chat_options = for_chat(*chat_template, tokenizer, {.max_tokens = context});
    tool_format = ToolCallFormat::detect(*chat_template);
  } catch (const Error& error) {
    warn("chats may fail: {}", error.what());
  }
}

Job read_completion(const Service& service, std::string_view text) {
  Body body(text);
  GenerateOptions options{.max_tokens = default_completion_tokens};
  if (body["logprobs"].present())
    options.log_probabilities = body["logprobs"].integer(0, max_likeliest);
  return make_job(service, body, read_inputs(service, required(body["prompt"], "a prompt")),
                  options);
}

Job read_chat(const Service& service, std::string_view text) {
  Body body(text);
  if (!service.chat_template) fail("this model has no chat template. Use /v1/completions.");
  require_fitting_size(service, shown_bytes(required(body["messages"], "messages")));
  if (body["messages"].size() == 0) body["messages"].reject("which is empty");
  if (body["functions"].size() > 0) body["functions"].reject("which tools has replaced");
  GenerateOptions options = service.chat_options;
  if (body["logprobs"].boolean_or(false)) {
    const JsonValue count = body["top_logprobs"];
    options.log_probabilities = count.present() ? count.integer(0, max_likeliest) : 0;
  }

  ChatOptions chat{.variables = template_variables(body), .parse_special = service.parse_special};
  const bool has_tools = !body["tools"].items().empty();
  const JsonValue choice = body["tool_choice"];
  const bool is_named = choice.present() && !choice.is_text();
  const std::string mode = is_named ? "required" : choice.text_or("auto");
  if (mode != "auto" && mode != "none" && mode != "required") choice.reject_as_unimplemented();
  if (mode == "required" && !has_tools) choice.reject("but there are no tools");
  if (mode != "none" && has_tools) {
    if (!service.tool_format) fail("this model's chat template has no way to call tools");
    chat.tools = body.json_at("/tools");
    if (mode == "required") {
      options.grammar = service.tool_format->grammar(
          chat.tools, service.tokenizer,
          {.name = is_named ? choice["function"]["name"].text() : "",
           .allows_several = !is_named && body["parallel_tool_calls"].boolean_or(true)});
    }
  }

  const std::vector<int32_t> prompt = fitting(service, [&](int64_t max_tokens) {
    chat.max_tokens = max_tokens;
    return service.chat_template->encode_json(service.tokenizer, body.json_at("/messages"), chat);
  });
  Job job = make_job(service, body, {prompt}, options);
  job.is_chat = true;
  job.may_call_tools = !chat.tools.empty();
  job.may_call_several = body["parallel_tool_calls"].boolean_or(true);
  return job;
}

EmbeddingJob read_embeddings(const Service& service, std::string_view text) {
  const Body body(text);
  if (!service.pooling_refusal.empty()) throw Error(service.pooling_refusal);
  const JsonValue format = body["encoding_format"];
  const bool as_base64 = format.text_or("float") == "base64";
  if (!as_base64 && format.text_or("float") != "float") format.reject_as_unimplemented();
  const auto width = static_cast<double>(service.config.width);
  if (body["dimensions"].number_or(width) != width) body["dimensions"].reject_as_unimplemented();
  EmbeddingJob job{read_inputs(service, required(body["input"], "an input")), as_base64,
                   service.pooling};
  service.other_fields.check(body.root());
  return job;
}

}  // namespace ingot::server
