#pragma once

#include <cstdint>

#include "ingot/nn.h"

// Convolution and pooling over `[batch, channels, length]` and `[batch, channels, height, width]`,
// as PyTorch defines them. Each holds a copy of its input for every tap.

namespace ingot {

/// Each size holds along both axes of a picture.
struct ConvolutionOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// `weight` is `[outputs, channels / groups, taps]`, or for pictures has two sizes of taps.
Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                const ConvolutionOptions& options = {});

struct PoolingOptions {
  int64_t stride = 0;   ///< 0 means the window's size.
  int64_t padding = 0;  ///< At most half of that. An average counts it as zeros.
};

Tensor max_pool(const Tensor& x, int64_t size, const PoolingOptions& options = {});
Tensor average_pool(const Tensor& x, int64_t size, const PoolingOptions& options = {});

class ConvolutionLayer : public Module {
 public:
  /// `taps` has one size, or for pictures two.
  ConvolutionLayer(const ParameterSource& source, int64_t inputs, int64_t outputs,
                   const Shape& taps, const ConvolutionOptions& options = {});

  Tensor operator()(const Tensor& x) const { return convolve(x, weight_, bias_, options_); }

 private:
  ConvolutionOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace ingot
