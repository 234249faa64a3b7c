#pragma once

#include "ingot/model.h"

namespace ingot {

/// LFM2's gated short convolution, between two projections.
class ConvolutionMixer : public Module {
 public:
  ConvolutionMixer(const ModelConfig& config, const ParameterSource& source);

  Tensor operator()(const Tensor& x, const ForwardOptions& options) const;

 private:
  Linear input_;
  Tensor weight_;
  Tensor bias_;
  Linear output_;
};

}  // namespace ingot
