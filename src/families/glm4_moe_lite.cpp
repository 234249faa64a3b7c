#include <algorithm>
#include <nlohmann/json.hpp>

#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* types_key = "mlp_layer_types";

void read_dense_layers(const JsonValue& json, ModelConfig& config) {
  const JsonValue types = json[types_key];
  if (!types.present()) config.extras.dense_layers = {0};
  if (types.present() && std::cmp_not_equal(types.size(), config.layer_count))
    types.reject("but should have one entry for each layer");
  for (int64_t layer = 0; const JsonValue& type : types.items()) {
    if (type.text() != "sparse") config.extras.dense_layers.push_back(layer);
    ++layer;
  }
}

void write_dense_layers(const ModelConfig& config, const JsonWriter& json) {
  for (int64_t layer = 0; layer < config.layer_count; ++layer)
    json[types_key].push_back(std::ranges::count(config.extras.dense_layers, layer) > 0 ? "dense"
                                                                                        : "sparse");
}

}  // namespace

Family glm4_moe_lite_family() {
  ModelConfig defaults = latent_defaults(202752);
  defaults.norm_epsilon = 1e-5F;
  ModelExtras& extras = defaults.extras;
  extras.query_rank = 768;
  extras.plain_key_size = 192;
  extras.latent_value_size = 256;
  extras.expert_count = 64;
  extras.chosen_expert_count = 4;
  extras.expert_width = extras.shared_expert_width = 1536;
  extras.expert_scale = 1.8F;

  Setting dense_layers = leading_dense_setting({}, 1);
  dense_layers.read_json = read_dense_layers;
  dense_layers.write_json = write_dense_layers;
  Family family = latent_model({"glm4_moe_lite", "deepseek2", "Glm4MoeLiteForCausalLM"}, defaults,
                               dense_layers);
  // Its GGUF is one of the older family, unless only this one can say which layers are dense.
  family.claims = [](const GgufSettings& it) { return it["ingot.dense_layers"].present(); };
  return family;
}

}  // namespace ingot
