#include "model/adapter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "core/hash.h"
#include "core/philox.h"
#include "model/decoder.h"
#include "model/name_patterns.h"
#include "model/peft/names.h"
#include "model/split.h"
#include "nn/decomposed.h"

namespace ingot {
namespace {

/// Gives one of the adapter's own parameters. `weight` is the base's that it changes or replaces.
using MakeParameter = std::function<Tensor(const ParameterInfo& info, const Tensor& weight)>;

Model adapted(const Model& base, Lora lora, int64_t vocabulary_size, const MakeParameter& make) {
  if (base.adapter() != nullptr || base.adapter_bank() != nullptr)
    fail("the model has an adapter already");
  base.decoder().require_whole("an adapter");
  if (lora.is_decomposed && base.decoder().peers())
    fail("DoRA cannot change a model that processes divide");
  std::map<std::string, Tensor> frozen{{"output.weight", base.decoder().output_weight().detach()}};
  for (const auto& [name, tensor] : base.named_parameters()) frozen[name] = tensor.detach();
  const ParameterSource source([&, replaced = lora.replaced](const ParameterInfo& info) {
    if (!frozen.contains(info.name)) return make(info, frozen.at(layer_of(info.name) + ".weight"));
    return replaced.contains(info.name) ? make(info, frozen.at(info.name)) : frozen.at(info.name);
  });
  ModelConfig config = base.config();
  config.vocabulary_size = vocabulary_size;
  if (lora.replaced.contains("tokens.weight") || lora.replaced.contains("output.weight"))
    config.tied_embeddings = false;
  return {config, source.with_adapter(std::move(lora)).with_peers(base.decoder().peers()),
          base.dtype()};
}

std::vector<float> draw_uniform(const Shape& shape, double bound, uint64_t seed) {
  std::vector<float> values(element_count(shape));
  for (uint32_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(bound * (philox(seed, {i, 0, 0, 0})[0] * 0x1p-31 - 1));
  }
  return values;
}

/// In f32, and with the rows of any new tokens.
Tensor trainable_copy(const ParameterInfo& info, const Tensor& weight, const LoraOptions& options) {
  const HostTensor wide = convert(HostTensor::read(weight).stored(), DType::f32);
  const auto* start = reinterpret_cast<const float*>(wide.bytes.data());
  std::vector<float> values(start, start + weight.element_count());
  if (options.new_token_count > 0 && is_table(layer_of(info.name))) {
    const int64_t width = info.shape[1];
    std::vector<double> sums(width);
    for (int64_t i = 0; i < options.first_new_token * width; ++i) sums[i % width] += values[i];
    values.resize(element_count(info.shape));
    for (int64_t i = 0; i < options.new_token_count * width; ++i) {
      values[options.first_new_token * width + i] =
          static_cast<float>(sums[i % width] / static_cast<double>(options.first_new_token));
    }
  }
  return Tensor::from_floats(weight.device(), info.shape, values).require_grad();
}

Lora::Size checked_size(int64_t rank, float alpha) {
  if (rank < 1 || rank > max_lora_rank)
    fail("an adapter's rank must be from 1 to {}, not {}", max_lora_rank, rank);
  return {rank, alpha != 0 ? alpha : static_cast<float>(2 * rank)};
}

std::set<std::string> replaced_parameters(const AdapterSites& sites, const LoraOptions& options) {
  std::set<std::string> replaced;
  if (options.new_token_count > 0) replaced = {"tokens.weight", "output.weight"};
  if (options.replaced.empty()) return replaced;
  NamePatterns patterns(sites.config, options.replaced);
  for (const auto& [name, shape] : sites.parameters) {
    if (!patterns.match(name)) continue;
    if (!can_replace(sites.config, name))
      fail("{} is stored together with others, so an adapter cannot hold it whole", name);
    replaced.insert(name);
  }
  patterns.require_all_matched("parameter");
  return replaced;
}

/// Experts and routers are adapted only where they are asked for by those words, which this
/// removes.
void choose_routed(const AdapterSites& sites, std::vector<std::string>& named,
                   NamePatterns& excluded, Lora& lora) {
  for (const bool wants_routers : {false, true}) {
    const char* word = wants_routers ? "routers" : "experts";
    if (std::erase(named, word) == 0) continue;
    if (sites.routed.empty()) fail("the model has no {} to adapt", word);
    if (lora.is_decomposed) fail("DoRA of {} is not implemented", word);
    for (const auto& [layer, shape] : sites.routed) {
      if (is_router(layer) == wants_routers && !excluded.match(owner_of_a(layer) + ".weight"))
        lora.layers.insert(layer);
    }
  }
}

void choose_layers(const AdapterSites& sites, const LoraOptions& options, Lora& lora) {
  std::vector<std::string> named = options.targets;
  const bool takes_all = std::erase(named, "all-linear") > 0 || options.targets.empty();
  NamePatterns excluded(sites.config, options.excluded);
  choose_routed(sites, named, excluded, lora);
  NamePatterns targets(sites.config, named);
  for (const auto& [layer, shape] : sites.layers) {
    const std::string weight = layer + ".weight";
    // A wildcard reaches only the blocks.
    const auto is_spelled = [module = "." + peft::module_name(sites.config, layer)](
                                const std::string& it) { return module.ends_with("." + it); };
    const bool is_target = is_table(layer)
                               ? std::ranges::any_of(named, is_spelled) && targets.match(weight)
                               : targets.match(weight) || takes_all;
    if (excluded.match(weight) || !is_target || lora.replaced.contains(weight)) continue;
    if (lora.is_decomposed && is_table(layer))
      fail("DoRA of the embeddings or the output is not implemented");
    lora.layers.insert(layer);
  }
  targets.require_all_matched("linear layer");
  excluded.require_all_matched("linear layer");
  if (lora.layers.empty()) fail("every layer is frozen, so none is left for the adapter");

  for (const auto& [pattern, rank] : options.ranks) {
    NamePatterns own(sites.config, {pattern});
    for (const std::string& layer : lora.layers) {
      if (own.match(owner_of_a(layer) + ".weight"))
        lora.own_sizes.try_emplace(layer, checked_size(rank, options.alpha));
    }
    own.require_all_matched("layer of the adapter");
  }
}

}  // namespace

std::string owner_of_a(const std::string& layer) {
  return layer.ends_with(".experts_gate") ? layer_of(layer) + ".experts_up" : layer;
}

std::pair<Shape, Shape> factor_shapes(const Shape& weight, int64_t rank) {
  std::pair shapes{weight, weight};
  shapes.first[weight.size() - 2] = shapes.second.back() = rank;
  return shapes;
}

AdapterSites sites_of(const Model& model) {
  return {model.config(), model.decoder().declarations()};
}

Model add_adapter(const Model& base, const LoraOptions& options) {
  const int64_t old_size = base.config().vocabulary_size;
  if (options.new_token_count > 0 &&
      (options.first_new_token < 1 || options.first_new_token > old_size))
    fail("new tokens cannot start at {} in a vocabulary of {}", options.first_new_token, old_size);
  const AdapterSites sites = sites_of(base);
  Lora lora{.rank = options.rank,
            .alpha = checked_size(options.rank, options.alpha).alpha,
            .rank_stabilized = options.rank_stabilized,
            .base_name = options.base_name,
            .is_decomposed = options.is_decomposed,
            .replaced = replaced_parameters(sites, options)};
  choose_layers(sites, options, lora);

  const int64_t size = std::max(old_size, options.first_new_token + options.new_token_count);
  return adapted(base, std::move(lora), size, [&](const ParameterInfo& info, const Tensor& weight) {
    const std::string& name = info.name;
    const Shape& shape = info.shape;
    if (name.ends_with(".lora_b")) return zeros(weight.device(), shape).require_grad();
    if (name.ends_with(".lora_magnitudes")) return row_lengths(weight).require_grad();
    if (!name.ends_with(".lora_a")) return trainable_copy(info, weight, options);
    const auto joined = joined_module(base.config(), layer_of(name));
    const uint64_t seed = options.seed ^ stable_hash(bytes_of(joined.value_or(name)));
    // As in PEFT, where that of an embedding has a deviation of 1.
    const double bound = layer_of(name) == "tokens"
                             ? std::numbers::sqrt3
                             : 1 / std::sqrt(static_cast<double>(shape.back()));
    return Tensor::from_floats(weight.device(), shape, draw_uniform(shape, bound, seed))
        .require_grad(!joined);
  });
}

Model load_adapter(const Model& base, const ModelSource& source,
                   const LoadAdapterOptions& options) {
  const HostAdapter adapter = read_adapter(source, sites_of(base));
  const int64_t size = adapter.merged(base.config()).vocabulary_size;
  return adapted(base, adapter.lora, size, [&](const ParameterInfo& info, const Tensor& weight) {
    const std::string& name = info.name;
    const bool is_wide = options.trainable || info.role == ParameterRole::exact ||
                         !weight.device().info().supports(base.dtype());
    const HostTensor own = convert(share_of(adapter.tensors.at(name), info.split).stored(),
                                   is_wide ? DType::f32 : base.dtype());
    const bool is_fixed =
        name.ends_with(".lora_a")
            ? joined_module(base.config(), layer_of(name)).has_value()
            : name.ends_with(".weight") && adapter.lora.layers.contains(layer_of(name));
    return Tensor::from_bytes(weight.device(), own.shape, own.dtype, own.bytes)
        .require_grad(options.trainable && !is_fixed);
  });
}

std::vector<NamedTensor> adapter_parameters(const Model& model) {
  std::vector<NamedTensor> own = model.named_parameters();
  std::erase_if(own, [&](const NamedTensor& it) {
    return it.name.find(".lora_") == std::string::npos &&
           (model.adapter() == nullptr || !model.adapter()->replaced.contains(it.name));
  });
  return own;
}

void save_adapter(const Model& model, const Path& folder) {
  if (model.adapter() == nullptr) fail("the model has no adapter to save");
  if (model.decoder().peers()) fail("the adapter of a model that processes divide cannot be saved");
  write_peft_adapter(sites_of(model), *model.adapter(), read_tensors(adapter_parameters(model)),
                     folder);
}

}  // namespace ingot
