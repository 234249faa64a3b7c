#include "ingot/generate.h"

#include <algorithm>

#include "core/error.h"
#include "text/text_stream.h"

namespace ingot {
namespace {

std::vector<int32_t> encode_prompt(const ModelConfig& config, const Tokenizer& tokenizer,
                                   std::string_view prompt) {
  std::vector<int32_t> ids = tokenizer.encode(prompt);
  if (std::ssize(ids) > config.context) {
    fail("the prompt has {} tokens and the model's context is {}. Use a shorter prompt.",
         ids.size(), config.context);
  }
  if (!ids.empty()) return ids;

  if (config.begin_token) return {*config.begin_token};
  for (int32_t id = 0; id < tokenizer.vocabulary_size(); ++id) {
    if (tokenizer.token_bytes(id) == "\n") return {id};
  }
  // The model has learnt from one long line, where any token is as good a start as another.
  return {0};
}

}  // namespace

Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options) {
  if (options.max_tokens < 0) fail("cannot generate {} tokens", options.max_tokens);
  const ModelConfig& config = model.config();
  std::vector<int32_t> history = encode_prompt(config, tokenizer, prompt);
  const int64_t room = config.context - std::ssize(history);
  Sequence sequence(model, std::ssize(history) + std::min(options.max_tokens, room));
  // A model's vocabulary may be padded with ids that stand for nothing.
  const int64_t choice_count = std::min(config.vocabulary_size, tokenizer.vocabulary_size());

  Generation result;
  TextStream stream(options.stop);
  const auto emit = [&](const std::string& text) {
    result.text += text;
    if (options.on_text && !text.empty()) options.on_text(text);
  };

  size_t unread = history.size();
  while (std::ssize(result.ids) < options.max_tokens && !stream.stopped()) {
    // Learnt positions are absolute, so the cache cannot be shifted and has to be rebuilt.
    if (sequence.size() == sequence.capacity()) {
      sequence.clear();
      unread = (sequence.capacity() + 1) / 2;
    }
    const std::vector<float> logits = sequence.append(std::span(history).last(unread));
    const int32_t id =
        sample(std::span(logits).first(choice_count), options.sampling, result.ids.size());
    if (std::ranges::count(config.end_tokens, id) > 0) {
      result.stop_reason = StopReason::end_token;
      break;
    }
    history.push_back(id);
    unread = 1;
    result.ids.push_back(id);
    emit(stream.push(tokenizer.token_bytes(id)));
  }
  emit(stream.finish());
  if (stream.stopped()) result.stop_reason = StopReason::stop_string;
  return result;
}

}  // namespace ingot
