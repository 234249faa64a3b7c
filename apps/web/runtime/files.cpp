#include "runtime/methods.h"

namespace ingot::web {

Subject load(const Device& device, const Call& call) {
  const DType dtype = parse_dtype(call["dtype"].text_or("f32"));
  const ModelSource source = call.source();
  // The small files go first, so that an unusable model is refused before its weights are fetched.
  load_config(source);
  Tokenizer tokenizer = Tokenizer::load(source);
  Model model = load_model(source, device, {.dtype = dtype, .trainable = false});
  device.synchronize();
  call.throw_if_cancelled();
  return {std::move(model), std::move(tokenizer)};
}

Value save(const Subject& subject, const Call& /*call*/) {
  save_model(subject.model, ".");
  subject.tokenizer.save(".");
  return Value::undefined();
}

}  // namespace ingot::web
