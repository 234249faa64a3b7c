#pragma once

#include <variant>

#include "ingot/model_config.h"
#include "ingot/nn.h"

namespace ingot {

/// A norm of the residual stream, of the kind that the config names.
class StreamNorm : public Module {
 public:
  StreamNorm(const ModelConfig& config, const ParameterSource& source)
      : norm_(
            config.norm == NormKind::rms
                ? Either(add(RmsNorm(source, config.width, config.norm_epsilon)))
                : Either(add(LayerNorm(source, config.width,
                                       {.bias = config.biases, .epsilon = config.norm_epsilon})))) {
  }

  /// Of `x` plus a residual, which may be absent.
  NormalisedSum operator()(const Tensor& x, const Tensor& residual = {}) const {
    return std::visit([&](const auto& norm) { return norm(x, residual); }, norm_);
  }

  /// Null for a layer norm.
  const RmsNorm* as_rms() const { return std::get_if<RmsNorm>(&norm_); }

 private:
  using Either = std::variant<LayerNorm, RmsNorm>;

  Either norm_;
};

}  // namespace ingot
