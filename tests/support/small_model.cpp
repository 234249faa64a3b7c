#include "support/small_model.h"

#include <cmath>
#include <random>

#include "core/error.h"
#include "ingot/autograd.h"

namespace ingot::testing {

ModelConfig small_config() {
  return {.vocabulary_size = 27, .context = 24, .width = 32, .layer_count = 2, .head_count = 2};
}

ModelConfig small_config(std::string_view family) {
  ModelConfig config = family_config(family);
  config.vocabulary_size = 27;
  config.context = 24;
  config.width = 32;
  config.layer_count = 2;
  config.head_count = 4;
  if (family == "gpt2") return config;
  config.key_value_head_count = 2;
  config.head_size = 12;
  config.window = 3;
  config.layer_kinds = {family == "lfm2" ? LayerKind::convolution : LayerKind::sliding_attention,
                        LayerKind::attention};
  return config;
}

Model small_model(const Device& device, const ModelConfig& config, DType dtype) {
  const ParameterSource random = ParameterSource::random(device, 5);
  const ParameterSource lively([&](const std::string& name, const Shape& shape, Initial initial) {
    return random.get(name, shape, {initial.mean, 0.15F}).tensor;
  });
  return {config, lively, dtype};
}

std::vector<int32_t> random_ids(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids) id = static_cast<int32_t>(random() % small_config().vocabulary_size);
  return ids;
}

std::vector<float> logits_of(const Model& model, std::span<const int32_t> ids) {
  const NoGrad no_grad;
  return model(Tensor::from_ids(model.device(), {1, std::ssize(ids)}, ids)).to_floats();
}

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) fail("{} values, not {}", actual.size(), expected.size());
  double difference = 0;
  double size = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    difference += std::pow(actual[index] - expected[index], 2);
    size += std::pow(expected[index], 2);
  }
  return std::sqrt(difference / size);
}

std::vector<float> all_parameters(const Model& model) {
  std::vector<float> values;
  for (const Tensor& parameter : model.parameters()) {
    for (const float value : parameter.to_floats()) values.push_back(value);
  }
  return values;
}

}  // namespace ingot::testing
