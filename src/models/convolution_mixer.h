#pragma once

#include "ingot/model.h"
#include "models/cache_pass.h"

namespace ingot {

/// LFM2's gated short convolution, between two projections.
class ConvolutionMixer : public Module {
 public:
  ConvolutionMixer(const ModelConfig& config, const ParameterSource& source, uint32_t layer);

  /// All but the last projection.
  Tensor operator()(const LayerInput& input, const ForwardOptions& options) const;
  const Linear& output() const { return output_; }

 private:
  uint32_t layer_;
  Linear input_;
  Tensor weight_;
  Tensor bias_;
  Linear output_;
};

}  // namespace ingot
