#include "model/adapter.h"

#include <cmath>

#include "core/error.h"
#include "core/hash.h"
#include "core/philox.h"
#include "model/decoder.h"
#include "model/name_patterns.h"
#include "model/split.h"

namespace ingot {
namespace {

/// `make` gives the adapter's own parameters, on the device of the weight that they change.
Model adapted(const Model& base, Lora lora,
              const std::function<Tensor(const ParameterInfo&, const Device&)>& make) {
  if (base.adapter() != nullptr || base.adapter_bank() != nullptr)
    fail("the model has an adapter already");
  std::map<std::string, Tensor> frozen;
  for (const auto& [name, tensor] : base.named_parameters()) frozen[name] = tensor.detach();
  const ParameterSource source([&](const ParameterInfo& info) {
    const std::string& name = info.name;
    if (frozen.contains(name)) return frozen.at(name);
    return make(info, frozen.at(name.substr(0, name.rfind('.')) + ".weight").device());
  });
  return {base.config(), source.with_adapter(std::move(lora)).with_peers(base.decoder().peers()),
          base.dtype()};
}

/// As PEFT starts A: uniform within 1 / sqrt(inputs) of zero.
std::vector<float> draw_uniform(const Shape& shape, uint64_t seed) {
  const double bound = 1 / std::sqrt(static_cast<double>(shape[1]));
  std::vector<float> values(element_count(shape));
  for (uint32_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(bound * (philox(seed, {i, 0, 0, 0})[0] * 0x1p-31 - 1));
  }
  return values;
}

}  // namespace

HostAdapter read_adapter(const ModelSource& source, const ModelConfig& config,
                         const LinearShapes& layers) {
  return (source.is_gguf() ? read_gguf_adapter : read_peft_adapter)(source, config, layers);
}

LinearShapes adaptable_layers(const Model& model) {
  return adaptable_layers(model.decoder().declarations());
}

void HostAdapter::merge_into(const std::string& name, HostTensor& weight) const {
  const std::string layer = name.substr(0, name.rfind('.'));
  if (!name.ends_with(".weight") || !lora.layers.contains(layer)) return;
  weight = convert(weight.stored(), DType::f32, false);
  const auto* a = reinterpret_cast<const float*>(tensors.at(layer + ".lora_a").bytes.data());
  const auto* b = reinterpret_cast<const float*>(tensors.at(layer + ".lora_b").bytes.data());
  auto* row = reinterpret_cast<float*>(weight.bytes.data());
  const int64_t inputs = weight.shape[1];
  for (int64_t output = 0; output < weight.shape[0]; ++output, row += inputs) {
    for (int64_t r = 0; r < lora.rank; ++r) {
      const float factor = lora.scale() * b[output * lora.rank + r];
      for (int64_t i = 0; i < inputs; ++i) row[i] += factor * a[r * inputs + i];
    }
  }
}

Model add_adapter(const Model& base, const LoraOptions& options) {
  if (options.rank < 1 || options.rank > max_lora_rank) {
    fail("an adapter's rank must be from 1 to {}, not {}", max_lora_rank, options.rank);
  }
  Lora lora{.rank = options.rank,
            .alpha = options.alpha != 0 ? options.alpha : static_cast<float>(2 * options.rank),
            .rank_stabilized = options.rank_stabilized,
            .base_name = options.base_name};
  NamePatterns targets(base.config(), options.targets);
  NamePatterns excluded(base.config(), options.excluded);
  for (const auto& [layer, shape] : adaptable_layers(base)) {
    const bool is_target = options.targets.empty() || targets.match(layer + ".weight");
    if (!excluded.match(layer + ".weight") && is_target) lora.layers.insert(layer);
  }
  targets.require_all_matched("linear layer of a block");
  excluded.require_all_matched("linear layer of a block");
  if (lora.layers.empty()) fail("every layer is frozen, so none is left for the adapter");

  return adapted(base, std::move(lora), [&](const ParameterInfo& info, const Device& device) {
    const std::string& name = info.name;
    const Shape& shape = info.shape;
    if (name.ends_with(".lora_b")) return zeros(device, shape).require_grad();
    const auto joined = joined_module(base.config(), name.substr(0, name.rfind('.')));
    const uint64_t seed = options.seed ^ stable_hash(bytes_of(joined.value_or(name)));
    return Tensor::from_floats(device, shape, draw_uniform(shape, seed)).require_grad(!joined);
  });
}

Model load_adapter(const Model& base, const ModelSource& source,
                   const LoadAdapterOptions& options) {
  const HostAdapter adapter = read_adapter(source, base.config(), adaptable_layers(base));
  return adapted(base, adapter.lora, [&](const ParameterInfo& info, const Device& device) {
    const std::string& name = info.name;
    const HostTensor own = share_of(adapter.tensors.at(name), info.split);
    const bool is_fixed =
        name.ends_with(".lora_a") && joined_module(base.config(), name.substr(0, name.rfind('.')));
    return Tensor::from_bytes(device, own.shape, DType::f32, own.bytes)
        .require_grad(options.trainable && !is_fixed);
  });
}

std::vector<NamedTensor> adapter_parameters(const Model& model) {
  std::vector<NamedTensor> own = model.named_parameters();
  std::erase_if(own, [](const NamedTensor& parameter) {
    return !parameter.name.ends_with(".lora_a") && !parameter.name.ends_with(".lora_b");
  });
  return own;
}

void save_adapter(const Model& model, const Path& folder) {
  if (model.adapter() == nullptr) fail("the model has no adapter to save");
  if (model.decoder().peers()) fail("the adapter of a model that processes divide cannot be saved");
  write_adapter(model.config(), adaptable_layers(model), *model.adapter(),
                read_tensors(adapter_parameters(model)), folder);
}

}  // namespace ingot
