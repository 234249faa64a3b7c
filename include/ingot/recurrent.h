#pragma once

#include <cstdint>

#include "ingot/nn.h"

namespace ingot {

enum class RecurrentCell : uint8_t { rnn, gru, lstm };

/// Each is `[batch, width]`, and starts as zeros if it is absent.
struct RecurrentMemory {
  Tensor hidden = {};
  Tensor cell = {};  ///< Of an LSTM.
};

/// One layer, with the parameters of PyTorch's RNNCell (with tanh), GRUCell or LSTMCell.
class RecurrentLayer : public Module {
 public:
  RecurrentLayer(const ParameterSource& source, RecurrentCell cell, int64_t inputs, int64_t width);

  struct Result {
    Tensor outputs;  ///< `[batch, time, width]`
    RecurrentMemory memory;
  };

  /// `x` is `[batch, time, inputs]`.
  Result operator()(const Tensor& x, RecurrentMemory memory = {}) const;

 private:
  RecurrentMemory step(const Tensor& given, const RecurrentMemory& memory) const;

  RecurrentCell cell_;
  Tensor input_weight_;
  Tensor hidden_weight_;
  Tensor input_bias_;
  Tensor hidden_bias_;
};

}  // namespace ingot
