#pragma once

#include <vector>

#include "ingot/model.h"
#include "models/cache_pass.h"

namespace ingot {

class FeedForward : public Module {
 public:
  FeedForward(const ModelConfig& config, const ParameterSource& source);

  /// All but the last projection.
  Tensor operator()(const LayerInput& input, const ForwardOptions& options) const;
  const Linear& output() const { return down_; }

 private:
  std::vector<Linear> add_widening(const ModelConfig& config, const ParameterSource& source);

  Activation activation_;
  std::vector<Linear> widening_;  // The gate, if there is one, and the up projection.
  Linear down_;
};

}  // namespace ingot
