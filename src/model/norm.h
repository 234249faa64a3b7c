#pragma once

#include <variant>

#include "ingot/nn.h"
#include "model/blueprint.h"

namespace ingot {

/// A norm of the residual stream.
class StreamNorm : public Module {
 public:
  StreamNorm(const NormSpec& spec, const ParameterSource& source, int64_t width)
      : norm_(spec.kind == NormKind::rms
                  ? Either(add(RmsNorm(source / spec.name, width, spec.epsilon)))
                  : Either(add(LayerNorm(source / spec.name, width,
                                         {.bias = spec.has_bias, .epsilon = spec.epsilon})))) {}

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
