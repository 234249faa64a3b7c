#pragma once

#include <ingot/convolution.h>

/// Tells in which of four directions a stroke runs.
class StrokeClassifier : public ingot::Module {
 public:
  explicit StrokeClassifier(const ingot::ParameterSource& source)
      : first_(add(ingot::ConvolutionLayer(source / "first", 1, 8, {3, 3}, {.padding = 1}))),
        second_(add(ingot::ConvolutionLayer(source / "second", 8, 16, {3, 3}, {.padding = 1}))),
        output_(add(ingot::Linear(source / "output", 16, 4))) {}

  /// Logits `[batch, 4]`, for pictures of `[batch, 1, 12, 12]`.
  ingot::Tensor operator()(const ingot::Tensor& pictures) const {
    const ingot::Tensor halved = max_pool(relu(first_(pictures)), 2);
    return output_(reshape(max_pool(relu(second_(halved)), 6), {-1, 16}));
  }

 private:
  ingot::ConvolutionLayer first_;
  ingot::ConvolutionLayer second_;
  ingot::Linear output_;
};
