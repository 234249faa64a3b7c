#include "ingot/losses.h"
#include "ingot/math.h"
#include "ops/shared/checks.h"

namespace ingot {
namespace {

std::pair<Tensor, Tensor> widened(const char* op, const Tensor& x, const Tensor& target) {
  require_floating(op, x);
  require_floating(op, target);
  require_same_device(op, x, {target});
  if (x.shape() != target.shape())
    fail("{}: the shapes differ: {} and {}", op, to_string(x.shape()), to_string(target.shape()));
  return {cast(x, DType::f32), cast(target, DType::f32)};
}

Tensor reduced(const Tensor& losses, LossReduction reduction) {
  if (reduction == LossReduction::none) return losses;
  return reduction == LossReduction::sum ? sum(losses) : mean(losses);
}

}  // namespace

Tensor mean_absolute_error(const Tensor& prediction, const Tensor& target) {
  const auto [x, y] = widened("mean_absolute_error", prediction, target);
  return mean(abs(x - y));
}

Tensor huber_loss(const Tensor& prediction, const Tensor& target, float delta,
                  LossReduction reduction) {
  if (!(delta > 0)) fail("huber_loss: delta must be above 0, not {}", delta);
  const auto [x, y] = widened("huber_loss", prediction, target);
  const Tensor error = abs(x - y);
  const Tensor near = clamp(error, 0, delta);
  return reduced(near * (error - near / 2), reduction);
}

Tensor binary_cross_entropy(const Tensor& logits, const Tensor& target, LossReduction reduction) {
  const auto [x, y] = widened("binary_cross_entropy", logits, target);
  return reduced(y * softplus(-x) + (-y + 1) * softplus(x), reduction);
}

Tensor kl_divergence(const Tensor& logits, const Tensor& target, LossReduction reduction) {
  const auto [x, y] = widened("kl_divergence", logits, target);
  // What cannot happen adds nothing, whatever its logit.
  const Tensor gaps = log(where(y, y, scalar_like(y, 1))) - log_softmax(x);
  return reduced(sum(y * where(y, gaps, scalar_like(y, 0)), -1), reduction);
}

}  // namespace ingot
