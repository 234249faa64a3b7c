#include "models/feed_forward.h"

#include "ingot/gated.h"
#include "models/initial.h"

namespace ingot {

FeedForward::FeedForward(const ModelConfig& config, const ParameterSource& source)
    : activation_(config.activation),
      widening_(placed_together(add_widening(config, source))),
      down_(add(Linear(source / "down", config.inner_width(), config.width,
                       residual_options(config, config.some_biases.feed_forward)))) {}

std::vector<Linear> FeedForward::add_widening(const ModelConfig& config,
                                              const ParameterSource& source) {
  const auto layer = [&](std::string_view name) {
    return add(Linear(source / name, config.width, config.inner_width(),
                      projection_options(config, config.some_biases.feed_forward)));
  };
  if (!config.gated_feed_forward) return {layer("up")};
  return {layer("gate"), layer("up")};
}

Tensor FeedForward::operator()(const LayerInput& input, const ForwardOptions& options) const {
  const bool is_cached = options.cache != nullptr;
  const auto plain = [&](const Linear& layer) {
    return is_cached ? project(input, {&layer, 1}) : layer(input.x);
  };
  const Linear& first = widening_.front();
  if (widening_.size() == 2 && activation_ == Activation::silu) {
    if (is_cached) return project(input, widening_, {.gated = true});
    const Tensor up = plain(widening_.back());
    return swiglu(plain(first), up);
  }
  const Tensor active =
      is_cached ? activate(activation_, plain(first)) : first(input.x, activation_);
  return widening_.size() == 2 ? active * plain(widening_.back()) : active;
}

}  // namespace ingot
