#include <cmath>

#include "core/hash.h"
#include "ingot/nn.h"
#include "ingot/ops.h"

namespace ingot {

Lora::Size Lora::size_of(const std::string& layer) const {
  const auto found = own_sizes.find(layer);
  return found != own_sizes.end() ? found->second : Size{rank, alpha};
}

float Lora::scale(const std::string& layer) const {
  const Size size = size_of(layer);
  const auto divisor = static_cast<float>(size.rank);
  return size.alpha / (rank_stabilized ? std::sqrt(divisor) : divisor);
}

// Results of different inputs are summed, and whoever has the first input adds the bias.
Split Split::of_bias(int weight_rank) const {
  if (dimension < weight_rank - 1) return *this;
  return {.is_zeroed = !runs.empty() && runs.front().begin > 0};
}

Shape Split::held_shape(Shape whole) const {
  if (!runs.empty()) whole[dimension] = 0;
  for (const Run& run : runs) whole[dimension] += run.end - run.begin;
  return whole;
}

ParameterSource::ParameterSource(Provider provider)
    : provider_([provider = std::move(provider)](const ParameterInfo& info) {
        return provider(info.name, info.shape, info.initial);
      }) {}

ParameterSource ParameterSource::random(const Device& device, uint64_t seed) {
  return ParameterSource([=](const std::string& name, const Shape& shape, Initial initial) {
    if (initial.standard_deviation == 0) return full(device, shape, initial.mean).require_grad();
    const Random random(device, seed ^ stable_hash(std::as_bytes(std::span(name))));
    const Tensor noise = random_normal(shape, random.next(), initial.standard_deviation);
    return (initial.mean == 0 ? noise : noise + initial.mean).require_grad();
  });
}

ParameterSource ParameterSource::operator/(std::string_view name) const {
  ParameterSource part = *this;
  part.prefix_.append(name).append(".");
  return part;
}

NamedTensor ParameterSource::get(std::string_view name, const Shape& shape, Initial initial,
                                 ParameterRole role) const {
  return get(name, shape, initial, role, {});
}

NamedTensor ParameterSource::get(std::string_view name, const Shape& shape, Initial initial,
                                 ParameterRole role, const Split& split) const {
  const ParameterInfo info{prefix_ + std::string(name), shape, initial, role, split};
  return {info.name, provider_(info)};
}

ParameterSource ParameterSource::watched(std::function<void(const ParameterInfo&)> watcher) const {
  ParameterSource source = *this;
  source.provider_ = [provider = provider_,
                      watcher = std::move(watcher)](const ParameterInfo& info) {
    watcher(info);
    return provider(info);
  };
  return source;
}

ParameterSource ParameterSource::with_adapter(Lora lora) const {
  ParameterSource adapted = *this;
  adapted.adapter_ = std::make_shared<const Lora>(std::move(lora));
  return adapted;
}

bool ParameterSource::is_adapted() const {
  return adapter_ && adapter_->layers.contains(layer_name());
}

std::string ParameterSource::layer_name() const { return prefix_.substr(0, prefix_.rfind('.')); }

ParameterSource ParameterSource::with_peers(std::shared_ptr<Peers> peers) const {
  ParameterSource shared = *this;
  shared.peers_ = std::move(peers);
  return shared;
}

ParameterSource ParameterSource::with_store(std::shared_ptr<WeightStore> store) const {
  ParameterSource lent = *this;
  lent.store_ = std::move(store);
  return lent;
}

Tensor Module::add(NamedTensor parameter) {
  return parameters_.emplace_back(std::move(parameter)).tensor;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  tensors.reserve(parameters_.size());
  for (const NamedTensor& parameter : parameters_) tensors.push_back(parameter.tensor);
  return tensors;
}

std::vector<NamedTensor> Module::trainable_parameters() const {
  std::vector<NamedTensor> trainable = parameters_;
  std::erase_if(trainable, [](const NamedTensor& named) { return !named.tensor.requires_grad(); });
  return trainable;
}

int64_t Module::parameter_count() const {
  int64_t count = 0;
  for (const NamedTensor& parameter : parameters_) count += parameter.tensor.element_count();
  return count;
}

}  // namespace ingot
