#include "models/feed_forward.h"

#include "ingot/gated.h"
#include "models/initial.h"

namespace ingot {
namespace {

Linear widening(const ModelConfig& config, const ParameterSource& source) {
  return {source, config.width, config.inner_width(),
          projection_options(config, config.some_biases.feed_forward)};
}

}  // namespace

FeedForward::FeedForward(const ModelConfig& config, const ParameterSource& source)
    : activation_(config.activation),
      gate_(config.gated_feed_forward ? std::optional(add(widening(config, source / "gate")))
                                      : std::nullopt),
      up_(add(widening(config, source / "up"))),
      down_(add(Linear(source / "down", config.inner_width(), config.width,
                       residual_options(config, config.some_biases.feed_forward)))) {}

Tensor FeedForward::operator()(const Tensor& x) const {
  if (!gate_) return down_(up_(x, activation_));
  const Tensor up = up_(x);
  return down_(activation_ == Activation::silu ? swiglu((*gate_)(x), up)
                                               : (*gate_)(x, activation_) * up);
}

}  // namespace ingot
