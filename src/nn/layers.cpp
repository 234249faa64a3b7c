#include "ingot/autograd.h"
#include "ingot/nn.h"
#include "ingot/ops.h"
#include "nn/decomposed.h"
#include "ops/project/fp8.h"

namespace ingot {

LowRank Module::add_change(const ParameterSource& source, const Shape& weight, const Split& split) {
  if (!source.is_adapted()) return {};
  const Lora& lora = *source.adapter();
  const int64_t rank = lora.size_of(source.layer_name()).rank;
  // A factor has the rank in place of one of the weight's last two dimensions.
  const auto factor = [&](const char* name, Initial initial, int from_last) {
    const int replaced = static_cast<int>(weight.size()) - from_last;
    Shape shape = weight;
    shape[replaced] = rank;
    return add(source.get(name, shape, initial, ParameterRole::exact,
                          split.dimension != replaced ? split : Split()));
  };
  return {.a = factor("lora_a", {0, LinearOptions().standard_deviation}, 2),
          .b = factor("lora_b", {}, 1),
          .scale = lora.scale(source.layer_name())};
}

Linear::Linear(const ParameterSource& source, int64_t inputs, int64_t outputs,
               const LinearOptions& options)
    : role_(options.role),
      weight_(add(source.get("weight", {outputs, inputs}, {0, options.standard_deviation},
                             options.role, options.split))),
      scales_(weight_.dtype() == DType::fp8
                  ? add(source.get("weight_scales", {weight_.size(0)}, {1}))
                  : Tensor()),
      bias_(options.bias ? add(source.get("bias", {outputs}, {}, ParameterRole::exact,
                                          options.split.of_bias(2)))
                         : Tensor()),
      change_(add_change(source, {outputs, inputs}, options.split)) {
  if (!has_adapter() || !source.adapter()->is_decomposed) return;
  magnitudes_ = add(source.get("lora_magnitudes", {outputs}, {1}));
  row_squares_ = row_squares(weight_);
  if (!magnitudes_.requires_grad()) fixed_gains_ = gains(DType::f32);
}

bool Linear::suits_frozen_linear(const Tensor& x) const {
  return has_adapter() || (needs_gradient(x) && !weight_.requires_grad());
}

Tensor Linear::operator()(const Tensor& x) const {
  if (scales_.defined()) return fp8_linear(x, {weight_, bias_, scales_}, change_);
  if (is_decomposed()) return rescaled(frozen_linear(x, weight_, {}, change_));
  return suits_frozen_linear(x) ? frozen_linear(x, weight_, bias_, change_)
                                : linear(x, weight_, bias_);
}

Tensor Linear::operator()(const Tensor& x, Activation activation) const {
  return scales_.defined() || suits_frozen_linear(x) ? activate(activation, (*this)(x))
                                                     : linear(x, weight_, bias_, activation);
}

Embedding::Embedding(const ParameterSource& source, int64_t count, int64_t width,
                     float standard_deviation)
    : weight_(
          add(source.get("weight", {count, width}, {0, standard_deviation}, ParameterRole::table))),
      change_(add_change(source, {count, width})) {}

Tensor Embedding::operator()(const Tensor& ids) const {
  Tensor rows = embedding(weight_, ids);
  if (!change_.defined()) return rows;
  return rows + matmul(embedding(change_.b, ids) * change_.scale, change_.a);
}

LayerNorm::LayerNorm(const ParameterSource& source, int64_t width, const LayerNormOptions& options)
    : weight_(add(source.get("weight", {width}, {.mean = 1}))),
      bias_(options.bias ? add(source.get("bias", {width}, {})) : Tensor()),
      epsilon_(options.epsilon) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, weight_, bias_, epsilon_);
}

NormalisedSum LayerNorm::operator()(const Tensor& x, const Tensor& residual) const {
  return add_layer_norm(x, residual, weight_, bias_, epsilon_);
}

RmsNorm::RmsNorm(const ParameterSource& source, int64_t width, float epsilon)
    : weight_(add(source.get("weight", {width}, {.mean = 1}))), epsilon_(epsilon) {}

Tensor RmsNorm::operator()(const Tensor& x) const { return rms_norm(x, weight_, epsilon_); }

NormalisedSum RmsNorm::operator()(const Tensor& x, const Tensor& residual) const {
  return add_rms_norm(x, residual, weight_, epsilon_);
}

}  // namespace ingot
