#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* full_layers_key = "ingot.full_attention_layers";

std::vector<int32_t> full_layers_of(const ModelConfig& config) {
  std::vector<int32_t> layers;
  for (int32_t layer = 0; layer < config.layer_count; ++layer) {
    if (config.kind_of(layer) == LayerKind::attention) layers.push_back(layer);
  }
  return layers;
}

void read_full_layers(const GgufSettings& settings, LayerKind other, ModelConfig& config) {
  config.layer_kinds.assign(config.layer_count, other);
  for (const int64_t layer : settings[full_layers_key].integers(0, config.layer_count - 1)) {
    config.layer_kinds[layer] = LayerKind::attention;
  }
}

std::vector<LayerKind> periodic_kinds(int64_t layer_count, int64_t period, LayerKind other) {
  std::vector<LayerKind> kinds(layer_count, other);
  for (int64_t layer = period - 1; layer < layer_count; layer += period)
    kinds[layer] = LayerKind::attention;
  return kinds;
}

void read_period(const GgufSettings& settings, const LayerPeriod& period, ModelConfig& config) {
  if (const GgufValue list = settings[period.gguf_list_key]; list.is_list()) {
    const std::vector<int64_t> flags = list.integers(0, 1);
    if (std::ssize(flags) < config.layer_count)
      list.reject("but should have one entry for each layer");
    config.layer_kinds.resize(config.layer_count);
    for (int64_t layer = 0; layer < config.layer_count; ++layer) {
      config.layer_kinds[layer] = flags[layer] != 0 ? period.other : LayerKind::attention;
    }
  } else if (settings[full_layers_key].present()) {
    read_full_layers(settings, period.other, config);
  } else if (std::ranges::count(config.layer_kinds, period.other) == 0) {
    config.layer_kinds = periodic_kinds(
        config.layer_count, settings.size_or(period.keys.gguf, period.usual), period.other);
  }
}

void write_period(const ModelConfig& config, const LayerPeriod& period, GgufWriter& out) {
  const std::vector<int32_t> full = full_layers_of(config);
  const int64_t length = full.empty() ? config.layer_count + 1 : full.front() + 1;
  out.metadata.set_integer(out.key(period.keys.gguf), length);
  if (config.layer_kinds.empty() ||
      config.layer_kinds == periodic_kinds(config.layer_count, length, period.other))
    return;
  out.metadata.set_integers(full_layers_key, full);
  out.unfollowed.emplace_back("the order of the layers");
}

/// A window that is null means none, and one that is missing means transformers' default.
int64_t read_window(const JsonValue& json, int64_t usual) {
  if (json["sliding_window"].present()) return json["sliding_window"].integer(1, max_config_size);
  return has_key(json, "sliding_window") ? 0 : usual;
}

void read_windows(const JsonValue& json, WindowRule rule, int64_t usual, ModelConfig& config) {
  const bool is_used =
      rule == WindowRule::everywhere || json["use_sliding_window"].boolean_or(false);
  config.window = is_used ? read_window(json, usual) : 0;
  int64_t first = 0;
  if (rule == WindowRule::late_if_used) {
    first = json["max_window_layers"].present()
                ? json["max_window_layers"].integer(0, max_config_size)
                : 28;
  }
  const LayerKind sliding = config.window > 0 ? LayerKind::sliding_attention : LayerKind::attention;
  config.layer_kinds = read_layer_kinds(json, config.layer_count, sliding);
  for (auto layer = std::ssize(config.layer_kinds); layer < config.layer_count; ++layer) {
    config.layer_kinds.push_back(layer >= first ? sliding : LayerKind::attention);
  }
}

void write_windows(const ModelConfig& config, WindowRule rule, const JsonWriter& json) {
  const int64_t sliding = std::ranges::count(config.layer_kinds, LayerKind::sliding_attention);
  json["sliding_window"] = sliding > 0 ? nlohmann::json(config.window) : nlohmann::json();
  if (rule != WindowRule::everywhere) json.set_boolean("use_sliding_window", sliding > 0);
  if (rule == WindowRule::late_if_used)
    json.set_integer("max_window_layers", config.layer_count - sliding);
  if (rule == WindowRule::late_if_used || (sliding > 0 && sliding < config.layer_count))
    write_layer_kinds(config, json);
}

}  // namespace

std::string_view to_string(LayerKind kind) {
  constexpr std::array names{
      "full_attention", "sliding_attention", "conv", "linear_attention", "mlp", "moe"};
  return names[static_cast<size_t>(kind)];
}

LayerKind read_layer_kind(const JsonValue& name, std::initializer_list<LayerKind> allowed) {
  for (const LayerKind kind : allowed) {
    if (name.text() == to_string(kind) ||
        (kind == LayerKind::attention && name.text() == "attention") ||
        (kind == LayerKind::recurrence && name.text() == "mamba")) {
      return kind;
    }
  }
  name.reject("which is not implemented for this family and its settings");
}

std::vector<LayerKind> read_layer_kinds(const JsonValue& json, int64_t layer_count,
                                        LayerKind other) {
  std::vector<LayerKind> kinds;
  for (const JsonValue& name : json["layer_types"].items())
    kinds.push_back(read_layer_kind(name, {LayerKind::attention, other}));
  if (json["layer_types"].present() && std::ssize(kinds) != layer_count) {
    json["layer_types"].reject("but should have one entry for each layer");
  }
  return kinds;
}

void write_layer_kinds(const ModelConfig& config, const JsonWriter& json) {
  json["layer_types"] = nlohmann::json::array();
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    json["layer_types"].push_back(to_string(config.kind_of(layer)));
  }
}

Setting full_attention_setting() {
  return {[](const JsonValue& json, ModelConfig& config) {
    config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::attention);
  }};
}

Setting layer_period_setting(LayerPeriod period) {
  return {[=](const JsonValue& json, ModelConfig& config) {
            config.layer_kinds = read_layer_kinds(json, config.layer_count, period.other);
            if (!config.layer_kinds.empty()) return;
            const JsonValue length = json[period.keys.json];
            config.layer_kinds = periodic_kinds(
                config.layer_count,
                length.present() ? length.integer(1, max_config_size) : period.usual, period.other);
          },
          write_layer_kinds,
          [=](const GgufSettings& settings, ModelConfig& config) {
            read_period(settings, period, config);
          },
          [=](const ModelConfig& config, GgufWriter& out) { write_period(config, period, out); }};
}

Setting sliding_window_setting() {
  constexpr Keys keys{"sliding_window", "attention.sliding_window"};
  Setting setting = size_setting(&ModelConfig::window, keys);
  setting.read_gguf = [=](const GgufSettings& settings, ModelConfig& config) {
    if (settings[keys.gguf].number_or(0) == 0) return config.layer_kinds.clear();
    config.window = settings[keys.gguf].integer(1, max_config_size);
  };
  // llama.cpp aborts on a window that no layer has.
  setting.write_gguf = [=](const ModelConfig& config, GgufWriter& out) {
    if (std::ranges::count(config.layer_kinds, LayerKind::sliding_attention) > 0)
      out.metadata.set_integer(out.key(keys.gguf), config.window);
  };
  return setting;
}

Setting window_setting(WindowRule rule, int64_t usual) {
  return {
      [=](const JsonValue& json, ModelConfig& config) { read_windows(json, rule, usual, config); },
      [=](const ModelConfig& config, const JsonWriter& json) { write_windows(config, rule, json); },
      [](const GgufSettings& settings, ModelConfig& config) {
        const GgufValue window = settings["attention.sliding_window"];
        if (window.number_or(0) == 0) return;
        config.window = window.integer(1, max_config_size);
        read_full_layers(settings, LayerKind::sliding_attention, config);
      },
      [](const ModelConfig& config, GgufWriter& out) {
        const std::vector<int32_t> full = full_layers_of(config);
        if (std::ssize(full) == config.layer_count) return;
        out.metadata.set_integer(out.key("attention.sliding_window"), config.window);
        if (!full.empty()) out.metadata.set_integers(full_layers_key, full);
        if (config.window < config.context)
          out.unfollowed.push_back(fmt::format("the sliding window of {} tokens", config.window));
      }};
}

}  // namespace ingot
