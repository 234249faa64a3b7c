#include <algorithm>

#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* dense_layers_key = "ingot.dense_layers";

void read_dense_layers(const JsonValue& json, ModelConfig& config) {
  const JsonValue stated = json["decoder_sparse_step"];
  const int64_t step = stated.present() ? stated.integer(1, max_layers) : 1;
  std::set<int64_t> listed;
  for (const JsonValue& layer : json["mlp_only_layers"].items())
    listed.insert(layer.integer(0, max_layers));
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (listed.contains(layer) || (layer + 1) % step != 0)
      config.extras.dense_layers.push_back(layer);
  }
}

Setting dense_layers_setting() {
  return {read_dense_layers,
          [](const ModelConfig& config, const JsonWriter& json) {
            json.set_integers("mlp_only_layers", config.extras.dense_layers);
          },
          [](const GgufSettings& settings, ModelConfig& config) {
            config.extras.dense_layers =
                settings[dense_layers_key].integers(0, config.layer_count - 1);
          },
          [](const ModelConfig& config, GgufWriter& out) {
            const std::vector<int64_t>& layers = config.extras.dense_layers;
            if (layers.empty()) return;
            out.metadata.set_integers(dense_layers_key,
                                      std::vector<int32_t>(layers.begin(), layers.end()));
            out.unfollowed.emplace_back("the layers without experts");
          }};
}

Layer layer(const ModelConfig& config, int64_t index) {
  if (std::ranges::count(config.extras.dense_layers, index) > 0) return plain_layer(config, index);
  return layer_of(config, attention_of(config, index), experts_of(config));
}

}  // namespace

Family qwen3_moe_family() {
  ModelConfig defaults = rotary_defaults(32768);
  defaults.key_value_head_count = 4;
  defaults.feed_forward_width = 6144;
  defaults.head_norms = true;
  defaults.extras = {.expert_count = 128, .chosen_expert_count = 8, .expert_width = 768};

  const Settings own{
      window_setting(WindowRule::everywhere_if_used),
      attention_bias_setting(),
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      rope_setting(),
      flag_setting(&ModelExtras::normalises_choices, {"norm_topk_prob", "ingot.normalises_choices"},
                   true),
      unfollowed("the experts' weights",
                 [](const ModelConfig& it) { return !it.extras.normalises_choices; }),
      dense_layers_setting(),
  };
  return {.names = {"qwen3_moe", "qwen3moe", "Qwen3MoeForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings({}) + expert_settings() + own,
          .tensors = rotary_tensors() + expert_tensors(),
          .layer = layer};
}

}  // namespace ingot
