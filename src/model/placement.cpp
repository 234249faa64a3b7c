#include "model/placement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.h"
#include "model/elsewhere.h"

namespace ingot {
namespace {

/// Such as "layers 0 to 3, 7". Empty if no layer is wanted.
std::string list_layers(const std::vector<LayerPlace>& layers,
                        const std::function<bool(const LayerPlace&)>& is_wanted) {
  std::vector<std::string> runs;
  for (auto run = std::ranges::find_if(layers, is_wanted); run != layers.end();) {
    const auto end = std::find_if_not(run, layers.end(), is_wanted);
    runs.push_back(std::to_string(run - layers.begin()));
    if (end - run > 1) runs.back() += fmt::format(" to {}", end - layers.begin() - 1);
    run = std::find_if(end, layers.end(), is_wanted);
  }
  if (runs.empty()) return {};
  return fmt::format("layer{} {}", std::ranges::count_if(layers, is_wanted) > 1 ? "s" : "",
                     fmt::join(runs, ", "));
}

std::string list_parts(const Placement& placement, const Device& device) {
  if (!placement.is_spread()) return device == placement.device ? "the whole model" : "nothing";
  std::vector<std::string> parts;
  if (device == placement.device) parts.emplace_back("the embeddings and the output");
  const auto add = [&](bool has_layer, bool has_experts, const char* before, const char* after) {
    const std::string layers = list_layers(placement.layers, [&](const LayerPlace& it) {
      return (it.device == device) == has_layer && (it.experts_device == device) == has_experts;
    });
    if (!layers.empty()) parts.push_back(before + layers + after);
  };
  add(true, true, "", "");
  add(true, false, "", " without experts");
  add(false, true, "the experts of ", "");
  return parts.empty() ? "nothing" : fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace

bool Placement::is_spread() const {
  return std::ranges::any_of(layers, [&](const LayerPlace& it) {
    return it.device != device || it.experts_device != device;
  });
}

std::string to_string(const Placement& placement) {
  std::string text;
  for (const DeviceUse& use : placement.uses) {
    text += fmt::format("{}: {} ({} of weights, {} of cache)\n", use.device.name(),
                        list_parts(placement, use.device), format_bytes(use.weight_bytes),
                        format_bytes(use.state_bytes));
  }
  return text;
}

std::optional<size_t> layer_of_parameter(std::string_view name, size_t count) {
  constexpr std::string_view prefix = "blocks.";
  if (!name.starts_with(prefix)) return std::nullopt;
  size_t layer = count;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), layer);
  return layer < count ? std::optional(layer) : std::nullopt;
}

bool is_of_experts(std::string_view name) {
  return std::ranges::any_of(std::array{".experts_gate.", ".experts_up.", ".experts_down."},
                             [&](const char* it) { return name.find(it) != name.npos; });
}

const Device& device_for(const Placement& placement, std::string_view parameter) {
  const std::optional<size_t> layer = layer_of_parameter(parameter, placement.layers.size());
  if (!layer) return placement.device;
  const LayerPlace& place = placement.layers[*layer];
  return is_of_experts(parameter) ? place.experts_device : place.device;
}

LoadOptions options_on(const Device& device, const Device& first, LoadOptions options) {
  if (device == first) return options;
  options.dtype = dtype_elsewhere(device.info(), options.dtype);
  options.fp8_weights &= !device.info().is_host;
  return options;
}

}  // namespace ingot
