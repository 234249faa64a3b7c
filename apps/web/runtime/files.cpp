#include "runtime/methods.h"

namespace ingot::web {

Subject load(const Device& device, const Call& call) {
  const DType dtype = parse_dtype(call["dtype"].text_or("f32"));
  const ModelSource source = call.source();
  // The small files go first, so that an unusable model is refused before its weights are fetched.
  const ModelConfig config = load_config(source);
  std::optional<EmbeddingRules> rules;
  if (config.extras.is_encoder || config.extras.is_bare)
    rules = EmbeddingRules::read(source, config);
  Tokenizer tokenizer = Tokenizer::load(source);
  Model model = load_model(source, device, {.dtype = dtype, .trainable = false});
  device.synchronize();
  call.throw_if_cancelled();
  Subject subject{std::move(model), std::move(tokenizer)};
  if (rules) subject.embedder.emplace(subject.model, *std::move(rules));
  return subject;
}

Value save(const Subject& subject, const Call& /*call*/) {
  save_model(subject.model, ".");
  subject.tokenizer.save(".");
  return Value::undefined();
}

}  // namespace ingot::web
