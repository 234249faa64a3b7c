#include "ingot/recurrent.h"

#include <cmath>

#include "core/error.h"
#include "ingot/math.h"

namespace ingot {

RecurrentLayer::RecurrentLayer(const ParameterSource& source, RecurrentCell cell, int64_t inputs,
                               int64_t width)
    : cell_(cell) {
  const int64_t rows = width * (cell == RecurrentCell::lstm  ? 4
                                : cell == RecurrentCell::gru ? 3
                                                             : 1);
  const Initial initial{0, 1 / std::sqrt(3 * static_cast<float>(width))};
  input_weight_ = add(source.get("weight_ih", {rows, inputs}, initial));
  hidden_weight_ = add(source.get("weight_hh", {rows, width}, initial));
  input_bias_ = add(source.get("bias_ih", {rows}, {}));
  hidden_bias_ = add(source.get("bias_hh", {rows}, {}));
}

/// `given` is the input's share of each gate.
RecurrentMemory RecurrentLayer::step(const Tensor& given, const RecurrentMemory& memory) const {
  const Tensor recalled = linear(memory.hidden, hidden_weight_, hidden_bias_);
  const Tensor both = given + recalled;
  const auto gate = [width = hidden_weight_.size(1)](const Tensor& all, int64_t which) {
    return slice(all, 1, which * width, (which + 1) * width);
  };
  if (cell_ == RecurrentCell::rnn) return {tanh(both)};
  const Tensor shares = sigmoid(both);
  if (cell_ == RecurrentCell::gru) {
    const Tensor proposed = tanh(gate(given, 2) + gate(shares, 0) * gate(recalled, 2));
    return {proposed + gate(shares, 1) * (memory.hidden - proposed)};
  }
  const Tensor cell = gate(shares, 1) * memory.cell + gate(shares, 0) * tanh(gate(both, 2));
  return {gate(shares, 3) * tanh(cell), cell};
}

RecurrentLayer::Result RecurrentLayer::operator()(const Tensor& x, RecurrentMemory memory) const {
  if (x.rank() != 3 || x.size(1) == 0)
    fail("a recurrent layer takes [batch, time, inputs], not {}", to_string(x.shape()));
  const Shape shape{x.size(0), hidden_weight_.size(1)};
  for (Tensor* part : {&memory.hidden, &memory.cell}) {
    if (!part->defined()) *part = zeros(x.device(), shape, x.dtype());
    if (part->shape() != shape)
      fail("this layer's memory is {}, not {}", to_string(shape), to_string(part->shape()));
  }
  std::vector<Tensor> outputs;
  for (const Tensor& given : unstack(linear(x, input_weight_, input_bias_), 1)) {
    memory = step(given, memory);
    outputs.push_back(memory.hidden);
  }
  return {stack(outputs, 1), memory};
}

}  // namespace ingot
