#include "ingot/autograd.h"
#include "ingot/nn.h"
#include "ingot/ops.h"
#include "ops/project/fp8.h"

namespace ingot {

Linear::Linear(const ParameterSource& source, int64_t inputs, int64_t outputs,
               const LinearOptions& options)
    : weight_(add(source.get("weight", {outputs, inputs}, {0, options.standard_deviation},
                             options.role, options.split))),
      scales_(weight_.dtype() == DType::fp8
                  ? add(source.get("weight_scales", {weight_.size(0)}, {1}))
                  : Tensor()),
      bias_(options.bias ? add(source.get("bias", {outputs}, {}, ParameterRole::exact,
                                          options.split.of_bias(2)))
                         : Tensor()) {
  if (!source.is_adapted()) return;
  const Lora& lora = *source.adapter();
  const auto factor = [&](const char* name, const Shape& shape, Initial initial, int dimension) {
    return add(source.get(name, shape, initial, ParameterRole::exact,
                          options.split.dimension == dimension ? options.split : Split()));
  };
  change_ = {.a = factor("lora_a", {lora.rank, inputs}, {0, options.standard_deviation}, 1),
             .b = factor("lora_b", {outputs, lora.rank}, {}, 0),
             .scale = lora.scale()};
}

bool Linear::suits_frozen_linear(const Tensor& x) const {
  return has_adapter() || (needs_gradient(x) && !weight_.requires_grad());
}

Tensor Linear::operator()(const Tensor& x) const {
  if (scales_.defined()) return fp8_linear(x, {weight_, bias_, scales_}, change_);
  return suits_frozen_linear(x) ? frozen_linear(x, weight_, bias_, change_)
                                : linear(x, weight_, bias_);
}

Tensor Linear::operator()(const Tensor& x, Activation activation) const {
  return scales_.defined() || suits_frozen_linear(x) ? activate(activation, (*this)(x))
                                                     : linear(x, weight_, bias_, activation);
}

Embedding::Embedding(const ParameterSource& source, int64_t count, int64_t width,
                     float standard_deviation)
    : weight_(add(
          source.get("weight", {count, width}, {0, standard_deviation}, ParameterRole::table))) {}

Tensor Embedding::operator()(const Tensor& ids) const { return embedding(weight_, ids); }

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
