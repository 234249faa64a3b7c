#include "model/part.h"

#include <cmath>
#include <utility>

#include "model/fused_pass.h"

namespace ingot {

void Constants::move_to(const Device& device) {
  if (std::exchange(device_, device) != device) made_.clear();
}

Tensor Constants::of(const std::vector<float>& values) {
  Tensor& tensor = made_[values];
  if (!tensor.defined() && !values.empty())
    tensor = Tensor::from_floats(device_, {std::ssize(values)}, values);
  return tensor;
}

Linear PartContext::from_stream(std::string_view name, int64_t outputs, bool has_bias) const {
  return {source / name, width, outputs, {has_bias, initial_deviation}};
}

Linear PartContext::to_stream(std::string_view name, int64_t inputs, bool has_bias) const {
  return {source / name,
          inputs,
          width,
          {has_bias, initial_deviation / std::sqrt(2 * static_cast<float>(layer_count))}};
}

NamedTensor PartContext::untrained(std::string_view name, int64_t size, Initial initial) const {
  NamedTensor parameter = source.get(name, {size}, initial);
  parameter.tensor = parameter.tensor.detach();
  return parameter;
}

std::vector<Linear> placed_together(std::vector<Linear> layers) {
  place_together(weights_of(layers));
  return layers;
}

}  // namespace ingot
