#include <algorithm>

#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* unturned_key = "ingot.layers_without_rope";
/// llama.cpp has no key for it.
constexpr int64_t usual_interval = 4;

std::vector<int64_t> last_of_every(int64_t interval, const ModelConfig& config) {
  std::vector<int64_t> layers;
  for (int64_t layer = interval - 1; layer < config.layer_count; layer += interval)
    layers.push_back(layer);
  return layers;
}

bool has_rope(const ModelConfig& config, int64_t layer) {
  return std::ranges::count(config.extras.layers_without_rope, layer) == 0;
}

/// Despite its name, the list has 1 for each layer with RoPE. Only the others have a window.
void read_layers(const JsonValue& json, ModelConfig& config) {
  const JsonValue list = json["no_rope_layers"];
  const JsonValue interval = json["no_rope_layer_interval"];
  std::vector<int64_t>& layers = config.extras.layers_without_rope;
  if (!list.present()) {
    layers = last_of_every(interval.present() ? interval.integer(1, max_layers) : usual_interval,
                           config);
  } else if (std::cmp_less(list.size(), config.layer_count)) {
    list.reject("but should have one entry for each layer");
  }
  const std::vector<JsonValue> flags = list.items();
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (list.present() && flags[layer].integer(0, 1) == 0) layers.push_back(layer);
    if (!json["layer_types"].present() && has_rope(config, layer))
      config.layer_kinds[layer] = LayerKind::attention;
  }
}

void write_layers(const ModelConfig& config, const JsonWriter& json) {
  std::vector<int64_t> flags(config.layer_count);
  for (int64_t layer = 0; layer < config.layer_count; ++layer)
    flags[layer] = has_rope(config, layer) ? 1 : 0;
  json.set_integers("no_rope_layers", flags);
  write_layer_kinds(config, json);
}

Setting layers_setting() {
  return {read_layers, write_layers,
          [](const GgufSettings& settings, ModelConfig& config) {
            const GgufValue list = settings[unturned_key];
            config.extras.layers_without_rope = list.present()
                                                    ? list.integers(0, config.layer_count - 1)
                                                    : last_of_every(usual_interval, config);
          },
          [](const ModelConfig& config, GgufWriter& out) {
            const std::vector<int64_t>& layers = config.extras.layers_without_rope;
            if (layers == last_of_every(usual_interval, config)) return;
            out.metadata.set_integers(unturned_key,
                                      std::vector<int32_t>(layers.begin(), layers.end()));
            out.unfollowed.emplace_back("the layers without RoPE");
          }};
}

}  // namespace

Family smollm3_family() {
  ModelConfig defaults = rotary_defaults(32768);
  defaults.key_value_head_count = 4;
  defaults.tied_embeddings = true;
  defaults.rope = RopeConfig{.theta = 2e6};
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting(),
      window_setting(WindowRule::everywhere_if_used, 0),
      layers_setting(),
      attention_bias_setting(),
      flag_setting(&SomeBiases::feed_forward, {"mlp_bias"}),
      unfollowed("the biases",
                 [](const ModelConfig& it) {
                   return it.some_biases.attention_output || it.some_biases.feed_forward;
                 }),
      no_padding_setting(),
      passed_over({"sliding_window"}),
  };
  return {.names = {"smollm3", "smollm3", "SmolLM3ForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors() + paired_head_tensors()};
}

}  // namespace ingot
