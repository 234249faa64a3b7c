#pragma once

#include <optional>

#include "ingot/model_config.h"
#include "ingot/nn.h"

namespace ingot {

class FeedForward : public Module {
 public:
  FeedForward(const ModelConfig& config, const ParameterSource& source);

  Tensor operator()(const Tensor& x) const;

 private:
  Activation activation_;
  std::optional<Linear> gate_;
  Linear up_;
  Linear down_;
};

}  // namespace ingot
