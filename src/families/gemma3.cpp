#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* query_scalar_key = "ingot.query_scalar";

float scale_of(int64_t scalar) { return 1 / std::sqrt(static_cast<float>(scalar)); }

int64_t query_scalar_of(const ModelConfig& config) {
  const double scale = config.attention_scale();
  const int64_t scalar = std::llround(std::clamp<double>(1 / (scale * scale), 1, max_config_size));
  if (std::abs(scale_of(scalar) - scale) > 1e-6 * scale)
    fail("{} scales attention by 1 / sqrt of a whole number, not by {:g}", config.family, scale);
  return scalar;
}

/// llama.cpp has no key for it, and knows the 27B model by its number of layers.
int64_t assumed_query_scalar(const ModelConfig& config) {
  return config.layer_count == 62 ? config.width / config.head_count : config.head_width();
}

Setting query_scalar_setting() {
  return {[](const JsonValue& json, ModelConfig& config) {
            if (const JsonValue scalar = json["query_pre_attn_scalar"]; scalar.present())
              config.multipliers.attention = scale_of(scalar.integer(1, max_config_size));
          },
          [](const ModelConfig& config, const JsonWriter& json) {
            json.set_integer("query_pre_attn_scalar", query_scalar_of(config));
          },
          [](const GgufSettings& settings, ModelConfig& config) {
            config.multipliers.attention =
                scale_of(settings.size_or(query_scalar_key, assumed_query_scalar(config)));
          },
          [](const ModelConfig& config, GgufWriter& out) {
            if (query_scalar_of(config) == assumed_query_scalar(config)) return;
            out.metadata.set_integer(query_scalar_key, query_scalar_of(config));
            out.unfollowed.emplace_back("the scale of the queries");
          }};
}

/// An encoder's file gives the window of both sides together.
Setting encoder_setting() {
  constexpr const char* key = "use_bidirectional_attention";
  return {[](const JsonValue& json, ModelConfig& config) {
            config.extras.is_encoder = json[key].boolean_or(false);
            if (config.extras.is_encoder) config.window = config.window / 2 + 1;
          },
          [](const ModelConfig& config, const JsonWriter& json) {
            json.set_boolean(key, config.extras.is_encoder);
            if (config.extras.is_encoder)
              json.set_integer("sliding_window", 2 * (config.window - 1));
          }};
}

Layer layer(const ModelConfig& config, int64_t index) {
  AttentionSpec attention = attention_of(config, index);
  if (attention.window > 0 && config.extras.sliding_rope)
    attention.rope = rope_of(config, *config.extras.sliding_rope);
  if (!config.extras.is_encoder) attention.sight = Sight::pictures;
  Layer branches = layer_of(config, attention, dense_of(config));
  branches[0].after = norm_of(config, "attention_output_norm");
  branches[1].after = norm_of(config, "feed_forward_output_norm");
  return branches;
}

}  // namespace

Family gemma3_family() {
  ModelConfig defaults = four_norm_defaults();
  defaults.vocabulary_size = 262208;
  defaults.layer_count = 26;
  defaults.window = 4096;
  defaults.multipliers.attention = scale_of(256);

  const Settings own{
      activation_setting("hidden_activation"),
      attention_bias_setting(),
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      rope_by_layer_setting(),
      layer_period_setting({.other = LayerKind::sliding_attention,
                            .usual = 6,
                            .keys = {"sliding_window_pattern", "attention.sliding_window_pattern"},
                            .gguf_list_key = "attention.sliding_window_pattern"}),
      sliding_window_setting(),
      query_scalar_setting(),
      unimplemented("attn_logit_softcapping"),
      unimplemented("final_logit_softcapping"),
      encoder_setting(),
  };
  return {
      .names = {"gemma3_text", "gemma3", "Gemma3ForCausalLM"},
      .defaults = defaults,
      // Published configs leave out the sizes that have their default.
      .settings = size_settings({}) + dense_settings({}) + own,
      .tensors = rotary_tensors() + four_norm_tensors(less_one),
      .layer = layer,
      .whole = Family::Whole{"gemma3",
                             {"model.language_model.", "language_model.model.", "language_model."},
                             "model.language_model."},
      .unused_prefixes = {"vision_tower.", "multi_modal_projector."},
      .towers = {.pictures = PictureTower::square, .projector = "gemma3"}};
}

}  // namespace ingot
