#include "core/error.h"
#include "runtime/methods.h"

namespace ingot::web {

Value embed(const Subject& subject, const Call& call) {
  const ModelConfig& config = subject.model.config();
  const Embedder embedder =
      subject.embedder ? *subject.embedder : Embedder(subject.model, {.width = config.width});
  const EmbeddingRules& rules = embedder.rules();
  if (rules.scores) fail("embed: this model scores pairs of texts, and gives no vectors");
  int64_t dimensions = 0;
  call.read("dimensions", dimensions, 1);

  std::vector<Passage> passages;
  for (const JsonValue& text : call["texts"].items()) {
    passages.push_back(call["isQuery"].boolean_or(false)
                           ? rules.encode_query(subject.tokenizer, text.text())
                           : rules.encode(subject.tokenizer, text.text()));
  }
  const std::vector<float> rows = embedder(passages, dimensions);
  call.throw_if_cancelled();

  Value vectors = Value::array();
  const auto width = static_cast<size_t>(dimensions > 0 ? dimensions : rules.width);
  for (size_t start = 0; start < rows.size(); start += width)
    vectors.call<void>("push", float_array(std::span(rows).subspan(start, width)));
  return vectors;
}

}  // namespace ingot::web
