// Decides where a model's layers go. Its outline needs the CPU device.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/runtime.h"
#include "core/view.h"
#include "generate/engine_sizes.h"
#include "generate/place_model.h"
#include "generate/scheduler.h"
#include "model/blueprint.h"
#include "model/distant_experts.h"
#include "model/placement.h"
#include "model/stored_model.h"

namespace ingot {
namespace {

// A model with room for this many tokens stays whole. More would slow down models that can run.
constexpr int64_t least_useful_context = 2048;
// Of a GPU's memory. The rest is for the rounding of allocations, and for an adapter.
constexpr double planned_share = 0.97;

/// What each part of a model would take on one device.
struct Needs {
  struct Layer {
    size_t weight_bytes = 0;  ///< Without its experts.
    size_t expert_bytes = 0;
    size_t state_bytes = 0;
    size_t fetched_bytes = 0;  ///< If its experts are on the host.
  };

  /// Whichever layers it has. On the first device, this includes all that is outside them.
  DeviceUse fixed;
  std::vector<Layer> layers;
};

size_t total_bytes(const DeviceUse& use) {
  return use.weight_bytes + use.state_bytes + use.working_bytes;
}

/// How much of a model the GPUs keep, counted from its first layer.
struct Kept {
  int64_t layer_count = 0;
  int64_t expert_layer_count = 0;
};

class Placer {
 public:
  Placer(const ModelOutline& model, const std::vector<Device>& devices, const LoadOptions& options,
         EngineOptions engine, size_t spare_bytes)
      : model_(model),
        blueprint_(blueprint_of(model_.config)),
        devices_(devices),
        options_(options),
        engine_(std::move(engine)),
        spare_bytes_(spare_bytes) {
    // A longer one is left for the engine to refuse.
    engine_.context = std::min(engine_.context, model.config.context);
    if (devices_.size() > 1 && devices_.back().info().is_host) {
      host_ = devices_.back();
      devices_.pop_back();
    }
  }

  Placement place() {
    if (devices_.size() == 1 && engine_.memory_bytes == 0) {
      Placement whole = keep_whole(least_useful_context);
      const size_t free_bytes = first().runtime().free_bytes().value_or(SIZE_MAX);
      if (first().info().is_host || total_bytes(whole.uses[0]) <= free_bytes) return whole;
    }
    const bool engine_shrinks = engine_.memory_share > 0 || engine_.memory_bytes > 0;
    const auto tokens = engine_shrinks ? std::optional(default_context) : std::nullopt;
    if (first().info().is_host) {
      Placement whole = keep_whole(tokens);
      require_room(first(), total_bytes(whole.uses[0]),
                   "the model, its steps and the cache of its --context");
      return whole;
    }
    return spread(tokens);
  }

 private:
  const Device& first() const { return devices_.front(); }
  int64_t layer_count() const { return std::ssize(blueprint_.layers); }

  Needs needs_on(const Device& device, std::optional<int64_t> cache_tokens) const {
    EngineOptions engine = engine_;
    if (engine.step_tokens == 0) engine.step_tokens = Runner::modest_step_rows;
    engine = with_sizes(model_.config, engine, cache_tokens, INT64_MAX);
    const Runner::Options runner = Scheduler::runner_options(engine, model_.config.vocabulary_size);
    const LoadOptions own = options_on(device, first(), options_);
    Needs needs{{device, 0, 0, Runner::working_bytes(model_.config, device, own.dtype, runner)},
                std::vector<Needs::Layer>(layer_count())};
    DeviceUse outside{device};
    std::vector<std::vector<TensorOutline>> parameters(needs.layers.size());
    for (const TensorOutline& parameter : model_.parameters) {
      const size_t size_bytes = held_bytes(parameter, own.dtype, own.fp8_weights, device.info());
      if (const auto index = layer_of_parameter(parameter.name, needs.layers.size())) {
        parameters[*index].push_back(parameter);
        Needs::Layer& layer = needs.layers[*index];
        (is_of_experts(parameter.name) ? layer.expert_bytes : layer.weight_bytes) += size_bytes;
      } else {
        outside.weight_bytes += size_bytes;
      }
    }

    const StateLayout layout(model_.states, runner.sizes);
    auto state = model_.states.begin();
    const auto next_state_bytes = [&] {
      return state_bytes(*state++, element_of(options_.dtype, engine.cache), layout);
    };
    for (size_t layer = 0; layer < needs.layers.size(); ++layer) {
      needs.layers[layer].fetched_bytes =
          fetched_bytes(parameters[layer], own.dtype, device.info());
      for (size_t branch = 0; branch < blueprint_.layers[layer].size(); ++branch)
        needs.layers[layer].state_bytes += next_state_bytes();
    }
    while (state != model_.states.end()) outside.state_bytes += next_state_bytes();

    if (device != first()) return needs;
    outside.working_bytes =
        needs.fixed.working_bytes + spare_bytes_ + draft_bytes(engine, runner, true);
    needs.fixed = outside;
    return needs;
  }

  static DeviceUse use_of(const Needs& needs, const Placement& placement) {
    DeviceUse use = needs.fixed;
    for (size_t i = 0; const auto& [device, experts_device] : placement.layers) {
      const Needs::Layer& layer = needs.layers[i++];
      if (experts_device == use.device) use.weight_bytes += layer.expert_bytes;
      if (device != use.device) continue;
      use.weight_bytes += layer.weight_bytes;
      use.state_bytes += layer.state_bytes;
      if (experts_device == device) continue;
      use.working_bytes =
          std::max(use.working_bytes, needs.fixed.working_bytes + layer.fetched_bytes);
    }
    return use;
  }

  Placement keep_whole(std::optional<int64_t> cache_tokens) const {
    Placement whole{first(), std::vector<LayerPlace>(layer_count(), {first(), first()})};
    whole.uses = {use_of(needs_on(first(), cache_tokens), whole)};
    return whole;
  }

  /// What may be planned for on a device.
  size_t budget_of(const Device& device) const {
    std::optional<size_t> most = device.runtime().free_bytes();
    if (is_capped(device, first(), engine_)) {
      // A draft is loaded already, so only the cap has yet to count it.
      const size_t taken = engine_.draft ? weight_bytes_on(device, *engine_.draft) : 0;
      most = std::min(most.value_or(SIZE_MAX),
                      engine_.memory_bytes - std::min(taken, engine_.memory_bytes));
    }
    if (!most) fail("{} does not say how much memory is free. Give --memory.", device.name());
    return static_cast<size_t>(planned_share * static_cast<double>(*most));
  }

  /// Returns what is left.
  size_t require_room(const Device& device, size_t need_bytes, std::string_view purpose) const {
    const size_t budget = budget_of(device);
    if (need_bytes <= budget) return budget - need_bytes;
    throw OutOfMemory(fmt::format("{} has {} free{} and this run needs {} there, for {}.",
                                  device.name(), format_bytes(budget),
                                  is_capped(device, first(), engine_) ? " within --memory" : "",
                                  format_bytes(need_bytes), purpose));
  }

  /// The first of the layers that share keys and values, which all stay together; else the count.
  int64_t first_lender() const {
    const auto lends = [](const Branch& branch) {
      const auto* attention = std::get_if<AttentionSpec>(&branch.part);
      return attention != nullptr && attention->lends;
    };
    return std::ranges::find_if(
               blueprint_.layers,
               [&](const Layer& layer) { return std::ranges::any_of(layer, lends); }) -
           blueprint_.layers.begin();
  }

  /// The number of each kept layer's GPU, in proportion to their room. Nothing if that is lacking.
  std::optional<std::vector<size_t>> share_out(Kept kept, const std::vector<Needs>& needs,
                                               std::vector<size_t> rooms) const {
    const auto bytes_on = [&](size_t gpu, Range layers) {
      size_t total = 0;
      for (int64_t i = layers.begin; i < layers.end; ++i) {
        const Needs::Layer& layer = needs[gpu].layers[i];
        total += layer.weight_bytes + layer.state_bytes +
                 (i < kept.expert_layer_count ? layer.expert_bytes : 0);
      }
      return total;
    };
    for (size_t gpu = 0; gpu < rooms.size(); ++gpu) {
      size_t most_fetched = 0;
      for (int64_t i = kept.expert_layer_count; i < kept.layer_count; ++i)
        most_fetched = std::max(most_fetched, needs[gpu].layers[i].fetched_bytes);
      rooms[gpu] -= std::min(rooms[gpu], most_fetched);
    }
    std::vector<double> ends(rooms.size());
    std::inclusive_scan(rooms.begin(), rooms.end(), ends.begin(), std::plus(), 0.0);
    const double scale = ends.back() / static_cast<double>(bytes_on(0, {0, kept.layer_count}));

    const int64_t lender = first_lender();
    std::vector<size_t> gpus;
    size_t gpu = 0;
    for (Range layers; layers.end < kept.layer_count; layers.begin = layers.end) {
      layers.end = layers.begin == lender ? kept.layer_count : layers.begin + 1;
      const size_t middle = bytes_on(0, {0, layers.begin}) + bytes_on(0, layers) / 2;
      while (gpu + 1 < rooms.size() && (static_cast<double>(middle) * scale > ends[gpu] ||
                                        bytes_on(gpu, layers) > rooms[gpu]))
        ++gpu;
      if (bytes_on(gpu, layers) > rooms[gpu]) return std::nullopt;
      rooms[gpu] -= bytes_on(gpu, layers);
      gpus.resize(layers.end, gpu);
    }
    return gpus;
  }

  /// Experts go first, as a token reads few of them.
  Kept less_than(Kept kept) const {
    if (kept.expert_layer_count > 0) return {kept.layer_count, kept.expert_layer_count - 1};
    return {std::min(kept.layer_count - 1, first_lender()), 0};
  }

  const Device& host() {
    if (!host_) host_ = Device::open("cpu", first().runtime().options());
    return *host_;
  }

  Placement spread(std::optional<int64_t> cache_tokens) {
    if (engine_.step_tokens == 0)
      engine_.step_tokens = Runner::spread_step_rows(model_.config, first(), engine_.memory_bytes);
    std::vector<Needs> needs;
    std::vector<size_t> rooms;
    rooms.reserve(devices_.size());
    for (const Device& gpu : devices_) {
      rooms.push_back(
          require_room(gpu, total_bytes(needs.emplace_back(needs_on(gpu, cache_tokens)).fixed),
                       gpu == first() ? "the embeddings, the output and the steps" : "the steps"));
    }
    Kept kept{layer_count(), layer_count()};
    while (!share_out(kept, needs, rooms)) kept = less_than(kept);
    const std::vector<size_t> gpus = share_out(kept, needs, rooms).value();

    Placement placement{first()};
    for (int64_t i = 0; i < layer_count(); ++i) {
      const Device& device = i < kept.layer_count ? devices_[gpus[i]] : host();
      const bool sends_experts =
          i >= kept.expert_layer_count && needs[0].layers[i].expert_bytes > 0;
      placement.layers.push_back({device, sends_experts ? host() : device});
    }
    for (const Needs& own : needs) placement.uses.push_back(use_of(own, placement));
    if (kept.expert_layer_count == layer_count()) return placement;
    const DeviceUse& rest =
        placement.uses.emplace_back(use_of(needs_on(host(), cache_tokens), placement));
    require_room(host(), rest.weight_bytes + rest.state_bytes,
                 fmt::format("what {} has no room for", first().name()));
    return placement;
  }

  const ModelOutline& model_;
  Blueprint blueprint_;
  std::vector<Device> devices_;  // The GPUs, or else the CPU.
  std::optional<Device> host_;   // Beside GPUs.
  const LoadOptions& options_;
  EngineOptions engine_;
  size_t spare_bytes_;
};

void check_devices(const std::vector<Device>& devices) {
  if (devices.empty()) fail("a model needs at least one device");
  for (size_t i = 0; i < devices.size(); ++i) {
    if (std::ranges::count(devices, devices[i].name(), &Device::name) > 1)
      fail("{} is listed twice among the devices", devices[i].name());
    if (devices[i].info().is_host && i + 1 < devices.size())
      fail("cpu must be the last of the devices, as it takes what the others have no room for");
  }
}

}  // namespace

Placement place_outline(const ModelOutline& model, const std::vector<Device>& devices,
                        const LoadOptions& options, const EngineOptions& engine,
                        size_t spare_bytes) {
  check_devices(devices);
  check_ranges(devices.front(), engine);
  if (options.trainable)
    fail("only a model that is not trained can be placed. Turn `trainable` off.");
  return Placer(model, devices, options, engine, spare_bytes).place();
}

Placement place_model(const ModelSource& source, const std::vector<Device>& devices,
                      const LoadOptions& options, const EngineOptions& engine, size_t spare_bytes) {
  StoredModel stored(source, options.multi_token_head);
  return place_outline(take_outline(stored), devices, options, engine, spare_bytes);
}

}  // namespace ingot
