#include <nlohmann/json.hpp>

#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr Keys growth_keys{"llama_4_scaling_beta", "attention.temperature_scale"};
constexpr Keys period_keys{"original_max_position_embeddings",
                           "rope.scaling.original_context_length"};

void read_json_growth(const JsonValue& json, ModelConfig& config) {
  const JsonValue growth = rope_member(json, growth_keys.json);
  const JsonValue period = rope_member(json, period_keys.json);
  rope_member(json, "max_position_embeddings");
  if (growth.number_or(0) == 0) return;
  config.extras.query_growth = static_cast<float>(read_positive(growth, 1));
  config.extras.query_growth_period = period.integer(1, max_config_size);
}

/// A scaling that has an original context shares it with the queries.
int64_t period_of(const ModelConfig& config) {
  const int64_t original = config.rope.value().original_context;
  return config.extras.query_growth == 0 && original > 0 ? original
                                                         : config.extras.query_growth_period;
}

Setting growth_setting() {
  return {read_json_growth,
          [](const ModelConfig& config, const JsonWriter& json) {
            set_rope_member(json, growth_keys.json, shortest_number(config.extras.query_growth));
            set_rope_member(json, period_keys.json, period_of(config));
          },
          [](const GgufSettings& settings, ModelConfig& config) {
            config.extras.query_growth = settings.positive_or(growth_keys.gguf, 0);
            config.extras.query_growth_period = settings.size_or(period_keys.gguf, config.context);
          },
          [](const ModelConfig& config, GgufWriter& out) {
            if (config.extras.query_growth == 0) return;
            out.metadata.set_number(out.key(growth_keys.gguf), config.extras.query_growth);
            out.metadata.set_integer(out.key(period_keys.gguf), period_of(config));
          }};
}

void read_log_multiplier(const GgufSettings& settings, ModelConfig& config) {
  RopeConfig& rope = config.rope.value();
  const float rate = settings.positive_or("rope.scaling.yarn_log_multiplier", 0);
  if (rope.scaling == RopeScaling::yarn)
    rope.attention_factor = rope.amplitude() / yarn_gain(rope, rate);
}

}  // namespace

Family ministral3_family() {
  ModelConfig defaults = rotary_defaults(262144);
  defaults.key_value_head_count = 8;
  defaults.head_size = 128;
  defaults.norm_epsilon = 1e-5F;
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.takes_divisors = true, .is_required = true}),
      {.read_gguf = read_log_multiplier},
      growth_setting(),
      window_setting(WindowRule::everywhere, 0),
      passed_over({}, {"rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow"}),
  };
  return beside_pixtral({.names = {"ministral3", "mistral3", "Ministral3ForCausalLM"},
                         .defaults = defaults,
                         .settings = size_settings() + dense_settings() + own,
                         .tensors = rotary_tensors() + paired_head_tensors()});
}

}  // namespace ingot
