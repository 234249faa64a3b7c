#include <algorithm>

#include "families/shared/tables.h"
#include "model/config_file.h"

namespace ingot {
namespace {

constexpr std::string_view key_value_heads_key = "attention.head_count_kv";

void read_key_value_heads(const GgufSettings& settings, ModelConfig& config,
                          std::optional<LayerKind> other) {
  const GgufValue value = settings[key_value_heads_key];
  if (!value.is_list()) {
    config.key_value_head_count = settings.size_or(key_value_heads_key, 0);
    return;
  }
  if (std::cmp_not_equal(value.size(), settings.size_or("block_count", 0))) {
    value.reject("but should have one entry for each layer");
  }
  std::vector<int64_t> counts = value.integers(other ? 0 : 1, max_config_size);
  counts.resize(config.layer_count);
  config.key_value_head_count = std::ranges::max(counts);
  for (const int64_t count : counts) {
    if (count != 0 && count != config.key_value_head_count) value.reject_as_unimplemented();
    config.layer_kinds.push_back(count == 0 ? *other : LayerKind::attention);
  }
}

void write_key_value_heads(const ModelConfig& config, GgufWriter& out) {
  std::vector<int32_t> counts(config.layer_count, static_cast<int32_t>(config.key_value_heads()));
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (config.kind_of(layer) != LayerKind::attention) counts[layer] = 0;
  }
  out.metadata.set_integers(out.key(key_value_heads_key), counts);
}

}  // namespace

ModelConfig rotary_defaults(int64_t context) {
  return {.context = context,
          .activation = Activation::silu,
          .norm_epsilon = 1e-6F,
          .biases = false,
          .tied_embeddings = false,
          .norm = NormKind::rms,
          .rope = RopeConfig{},
          .packed_projections = false,
          .gated_feed_forward = true};
}

ModelConfig four_norm_defaults() {
  ModelConfig config = rotary_defaults(131072);
  config.width = 2304;
  config.head_count = 8;
  config.key_value_head_count = 4;
  config.head_size = 256;
  config.feed_forward_width = 9216;
  config.activation = Activation::gelu_tanh;
  config.tied_embeddings = config.head_norms = true;
  config.rope = RopeConfig{.theta = 1e6};
  config.extras = {.sliding_rope = RopeConfig{.theta = 1e4}, .scales_embeddings = true};
  return config;
}

Setting layer_count_setting(Keys keys, SizeRule rule) {
  keys.gguf = "block_count";
  rule.most = max_layers;
  Setting setting = size_setting(&ModelConfig::layer_count, keys, rule);
  setting.read_gguf = [read = setting.read_gguf](const GgufSettings& settings,
                                                 ModelConfig& config) {
    read(settings, config);
    const GgufValue spare = settings["nextn_predict_layers"];
    if (spare.present()) config.layer_count -= spare.integer(0, config.layer_count - 1);
  };
  return setting;
}

Settings head_settings(Keys size, Keys count, std::optional<LayerKind> other) {
  size.gguf = "attention.key_length";
  count.gguf = key_value_heads_key;
  Setting heads = size_setting(&ModelConfig::key_value_head_count, count);
  heads.read_gguf = [=](const GgufSettings& settings, ModelConfig& config) {
    read_key_value_heads(settings, config, other);
  };

  const Setting checks{
      .read_json =
          [=](const JsonValue& json, ModelConfig& config) {
            if (config.query_width() > max_config_size)
              json[size.json].reject("which is too large");
          },
      .read_gguf =
          [=](const GgufSettings& settings, ModelConfig& config) {
            if (config.query_width() > max_config_size)
              settings[size.gguf].reject("which is too large");
            settings.require("attention.value_length", static_cast<double>(config.head_width()));
          },
      .write_gguf =
          [](const ModelConfig& config, GgufWriter& out) {
            out.metadata.set_integer(out.key("attention.value_length"), config.head_width());
          }};
  return {size_setting(&ModelConfig::head_size, size, {.is_optional_in_gguf = true}), heads,
          checks};
}

Setting epsilon_setting(Keys keys) {
  Setting setting = number_setting(&ModelConfig::norm_epsilon, keys);
  setting.read_gguf = [=](const GgufSettings& settings, ModelConfig& config) {
    if (settings[keys.gguf].number() < 0) settings[keys.gguf].reject("but should not be negative");
    config.norm_epsilon = settings.positive_or(keys.gguf, 0);
  };
  return setting;
}

Setting rms_epsilon_setting() {
  return epsilon_setting({"rms_norm_eps", "attention.layer_norm_rms_epsilon"});
}

Setting activation_setting(std::string_view key) {
  return {[=](const JsonValue& json, ModelConfig& config) {
            config.activation = read_activation(json[key], config.activation);
          },
          [=](const ModelConfig& config, const JsonWriter& json) {
            json.set_text(key, to_string(config.activation));
          }};
}

Setting heads_by_layer_setting() { return {.write_gguf = write_key_value_heads}; }

Settings stack_settings(SizeRule rule) {
  return {
      size_setting(&ModelConfig::vocabulary_size, {"vocab_size"}, rule),
      size_setting(&ModelConfig::context, {"max_position_embeddings", "context_length"}),
      size_setting(&ModelConfig::width, {"hidden_size", "embedding_length"}, rule),
      layer_count_setting({"num_hidden_layers"}, rule),
      size_setting(&ModelConfig::head_count, {"num_attention_heads", "attention.head_count"}, rule),
      flag_setting(&ModelConfig::tied_embeddings, {"tie_word_embeddings"}),
      fixed_flag("is_causal", true)};
}

Settings size_settings(SizeRule rule, std::optional<LayerKind> other) {
  return stack_settings(rule) + Settings{unimplemented("per_layer_config")} +
         head_settings({"head_dim"}, {"num_key_value_heads"}, other);
}

Settings dense_settings(SizeRule rule) {
  return {size_setting(&ModelConfig::feed_forward_width,
                       {"intermediate_size", "feed_forward_length"}, rule),
          rms_epsilon_setting()};
}

Setting attention_bias_setting() {
  Setting setting = flag_setting(&SomeBiases::query_key_value, {"attention_bias"});
  setting.read_json = [](const JsonValue& json, ModelConfig& config) {
    SomeBiases& biases = config.some_biases;
    biases.query_key_value = biases.attention_output =
        json["attention_bias"].boolean_or(biases.attention_output);
  };
  return setting;
}

Setting no_padding_setting() {
  return {.write_json = [](const ModelConfig&, const JsonWriter& json) { json["pad_token_id"]; }};
}

Settings multiplier_settings() {
  return {
      number_setting(&Multipliers::embedding, {"embedding_multiplier", "embedding_scale"}),
      number_setting(&Multipliers::residual, {"residual_multiplier", "residual_scale"}),
      number_setting(&Multipliers::attention, {"attention_multiplier", "attention.scale"}, 1.0F),
      number_setting(&Multipliers::logit_divisor, {"logits_scaling", "logit_scale"}),
  };
}

Settings recurrence_settings(RecurrenceKeys keys) {
  // A GGUF gives the width of all heads together.
  Setting value_size = size_setting(&ModelExtras::recurrent_value_size, {keys.value_size});
  value_size.read_gguf = [](const GgufSettings& settings, ModelConfig& config) {
    config.extras.recurrent_value_size =
        settings["ssm.inner_size"].integer(1, max_config_size) / config.extras.recurrent_head_count;
  };
  value_size.write_gguf = [](const ModelConfig& config, GgufWriter& out) {
    out.metadata.set_integer(out.key("ssm.inner_size"), recurrence_of(config).heads.value_width());
  };
  return {size_setting(&ModelConfig::convolution_taps, {keys.taps, "ssm.conv_kernel"},
                       {.most = max_taps}),
          size_setting(&ModelExtras::recurrent_head_count, {keys.head_count, "ssm.time_step_rank"}),
          size_setting(&ModelExtras::recurrent_key_head_count,
                       {keys.key_head_count, "ssm.group_count"}),
          size_setting(&ModelExtras::recurrent_key_size, {keys.key_size, "ssm.state_size"}),
          value_size};
}

}  // namespace ingot
