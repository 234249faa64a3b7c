#include "ingot/generate.h"

#include <algorithm>

#include "ingot/engine.h"

namespace ingot {

SamplingOptions recommended_sampling(const ModelConfig& config, SamplingOptions fallback) {
  const SamplingDefaults& own = config.sampling;
  fallback.temperature = own.temperature.value_or(fallback.temperature);
  fallback.top_k = own.top_k.value_or(fallback.top_k);
  fallback.top_p = own.top_p.value_or(fallback.top_p);
  fallback.min_p = own.min_p.value_or(fallback.min_p);
  fallback.repetition_penalty = own.repetition_penalty.value_or(fallback.repetition_penalty);
  return fallback;
}

GenerateOptions for_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                         GenerateOptions options) {
  options.starts_text = true;
  for (const std::optional<int32_t> id :
       {tokenizer.eos_id(), tokenizer.find(chat_template.end_of_turn())}) {
    if (id && tokenizer.is_special(*id)) options.end_tokens.push_back(*id);
  }
  return options;
}

std::vector<int32_t> encode_prompt(const ModelConfig& config, const Tokenizer& tokenizer,
                                   std::string_view prompt) {
  std::vector<int32_t> ids = tokenizer.encode(prompt);
  if (!ids.empty()) return ids;

  if (config.begin_token) return {*config.begin_token};
  for (int32_t id = 0; id < tokenizer.vocabulary_size(); ++id) {
    if (tokenizer.token_bytes(id) == "\n") return {id};
  }
  // The model has learnt from one long line, where any token is as good a start as another.
  return {0};
}

Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options) {
  const ModelConfig& config = model.config();
  const std::vector<int32_t> ids =
      encode_prompt(config, tokenizer, with_percepts(std::string(prompt), options.percepts));
  const int64_t wanted =
      std::ssize(ids) + std::clamp<int64_t>(options.max_tokens, 0, config.context);
  return Engine(model, tokenizer, {.context = std::min(wanted, config.context)})
      .generate(ids, options);
}

}  // namespace ingot
