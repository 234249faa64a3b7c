#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/rows.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

Tensor as_weights(const Tensor& vector) {
  return vector.defined() ? Tensor(as_f32_vector(vector)) : Tensor();
}

Tensor room_for_gradient(const Tensor& vector) {
  const bool is_needed = vector.defined() && vector.requires_grad();
  return is_needed ? Tensor::empty(vector.device(), vector.shape()) : Tensor();
}

/// `saved` has what the forward pass made of `input`, `weight` and `bias`.
Gradients differentiate(bool centered, const rows::Norm& saved, const Tensor& input,
                        const Tensor& weight, const Tensor& bias, const Tensor& dy) {
  // The residual stream's gradient has arrived by now, and is added here without a pass of its own.
  const Tensor carried = take_gradient(input);
  rows::NormGradient pass{.x = saved.x,
                          .weight = saved.weight,
                          .statistics = saved.statistics,
                          .dy = with_even_rows(dy),
                          .dsum = carried.defined() ? with_even_rows(carried) : Tensor(),
                          .dx = Tensor::empty(dy.device(), dy.shape(), dy.dtype()),
                          .dweight = room_for_gradient(weight),
                          .dbias = room_for_gradient(bias)};
  if (pass.dweight.defined() || pass.dbias.defined()) {
    pass.workspace =
        Tensor::empty(dy.device(), {rows::norm_workspace_size(dy.device(), weight.size(0))});
  }
  centered ? rows::layer_norm_backward(pass) : rows::rms_norm_backward(pass);
  return {pass.dx, pass.dweight.defined() ? cast(pass.dweight, weight.dtype()) : Tensor(),
          pass.dbias.defined() ? cast(pass.dbias, bias.dtype()) : Tensor()};
}

NormalisedSum normalise(bool centered, const Tensor& x, const Tensor& residual,
                        const Tensor& weight, const Tensor& bias, float epsilon) {
  const char* op = centered ? "layer_norm" : "rms_norm";
  require_floating(op, x);
  require_rank_at_least(op, x, 1);
  if (!weight.defined()) fail("{}: needs a weight", op);
  const int64_t size = std::max<int64_t>(weight.element_count(), 1);
  require_vector(op, "weight", weight, x, x.size(-1) % size == 0 ? size : x.size(-1));
  require_vector(op, "bias", bias, x, size);

  const auto make_result = [&] { return Tensor::empty(x.device(), x.shape(), x.dtype()); };
  const rows::Norm pass{.x = with_even_rows(x),
                        .residual = residual.defined() ? with_even_rows(residual) : Tensor(),
                        .weight = as_weights(weight),
                        .bias = as_weights(bias),
                        .epsilon = epsilon,
                        .y = make_result(),
                        .sum = residual.defined() ? make_result() : Tensor(),
                        .statistics = Tensor::empty(x.device(), {x.element_count() / size, 2})};
  centered ? rows::layer_norm(pass) : rows::rms_norm(pass);

  const Tensor input = residual.defined() ? pass.sum : x;
  if (residual.defined())
    record(input, {x, residual}, [](const Tensor& dy) { return Gradients{dy, dy}; });
  const rows::Norm saved{.x = residual.defined() ? pass.sum.detach() : pass.x,
                         .weight = pass.weight,
                         .statistics = pass.statistics};
  record(pass.y, {input, weight, bias},
         [=](const Tensor& dy) { return differentiate(centered, saved, input, weight, bias, dy); });
  return {input, pass.y};
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  return normalise(true, x, {}, weight, bias, epsilon).normalised;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon) {
  return normalise(false, x, {}, weight, {}, epsilon).normalised;
}

NormalisedSum add_layer_norm(const Tensor& x, const Tensor& residual, const Tensor& weight,
                             const Tensor& bias, float epsilon) {
  return normalise(true, x, residual, weight, bias, epsilon);
}

NormalisedSum add_rms_norm(const Tensor& x, const Tensor& residual, const Tensor& weight,
                           float epsilon) {
  return normalise(false, x, residual, weight, {}, epsilon);
}

}  // namespace ingot
