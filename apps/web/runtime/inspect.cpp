// Looks inside a model as it reads a text.

#include <algorithm>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "runtime/methods.h"
#include "text/text_stream.h"

namespace ingot::web {
namespace {

std::vector<int32_t> encode(const Subject& subject, const Call& call) {
  std::vector<int32_t> ids = subject.tokenizer.encode(call["text"].text());
  if (ids.empty()) fail("{}: the text is empty", call.method());
  subject.model.check_ids(ids);
  return ids;
}

/// As many of the first tokens as the option `maxTokens` and the model's context allow.
std::vector<int32_t> encode_start(const Subject& subject, const Call& call) {
  std::vector<int32_t> ids = encode(subject, call);
  int64_t count = std::ssize(ids);
  call.read("maxTokens", count, 1);
  ids.resize(std::min<int64_t>({count, std::ssize(ids), subject.model.config().context}));
  return ids;
}

/// A character that spans several tokens goes to the last of them.
Value token_texts(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  TextStream stream;
  return array(ids, [&](int32_t id) { return stream.push(tokenizer.token_bytes(id)); });
}

Tensor as_row(const Model& model, std::span<const int32_t> ids) {
  return Tensor::from_ids(model.device(), {1, std::ssize(ids)}, ids);
}

}  // namespace

Value surprise(const Subject& subject, const Call& call) {
  const NoGrad no_grad;
  const Model& model = subject.model;
  const std::vector<int32_t> all_ids = encode(subject, call);
  const std::span ids(all_ids);
  const auto context = static_cast<size_t>(model.config().context);

  // Nothing predicts the first token. Windows overlap by half, so that none starts from nothing.
  std::vector<float> nats{NAN};
  while (nats.size() < ids.size()) {
    call.throw_if_cancelled();
    const size_t start = nats.size() - std::min(nats.size(), context / 2 + 1);
    const size_t end = std::min(start + context + 1, ids.size());
    const Tensor hidden = model.hidden_states(as_row(model, ids.subspan(start, end - start - 1)));
    const Tensor logits = model.logits(slice(hidden, 1, nats.size() - start - 1, hidden.size(1)));
    const Tensor targets = as_row(model, ids.first(end).subspan(nats.size()));
    const std::vector<float> losses = score_tokens(logits, targets).losses.to_floats();
    nats.insert(nats.end(), losses.begin(), losses.end());
  }
  return object({{"tokens", token_texts(subject.tokenizer, ids)}, {"nats", float_array(nats)}});
}

Value attention(const Subject& subject, const Call& call) {
  const NoGrad no_grad;
  const std::vector<int32_t> ids = encode_start(subject, call);
  int64_t layer = 0;
  call.read("layer", layer, 0);
  const std::vector<float> maps =
      subject.model.attention_maps(as_row(subject.model, ids), layer).to_floats();

  Value heads = Value::array();
  const size_t map_size = ids.size() * ids.size();
  for (size_t start = 0; start < maps.size(); start += map_size) {
    heads.call<void>("push", float_array(std::span(maps).subspan(start, map_size)));
  }
  return object({{"tokens", token_texts(subject.tokenizer, ids)}, {"heads", heads}});
}

Value layer_states(const Subject& subject, const Call& call) {
  const NoGrad no_grad;
  const std::vector<int32_t> ids = encode_start(subject, call);
  const Value states = array(subject.model.layer_states(as_row(subject.model, ids)),
                             [](const Tensor& state) { return float_array(state.to_floats()); });
  return object({{"tokens", token_texts(subject.tokenizer, ids)}, {"states", states}});
}

}  // namespace ingot::web
