// The tables of a model with layers of Mamba-2.

#include <fmt/format.h>

#include "core/error.h"
#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr Keys group_norm_keys{"ingot_norms_by_group", "ingot.norms_by_group"};

void as_column(const ModelConfig& config, Arrangement& arrangement) {
  arrangement.shape = {config.extras.recurrent_head_count, 1};
}

void as_rates(const ModelConfig& config, Arrangement& arrangement) {
  as_column(config, arrangement);
  negative_exponential(config, arrangement);
}

void by_group(const ModelConfig& config, Arrangement& arrangement) {
  const RecurrentHeads heads = recurrence_of(config).heads;
  arrangement.shape = {heads.key_head_count, heads.value_width() / heads.key_head_count};
}

/// Infinity is an object, as transformers writes it.
void refuse_step_limits(const JsonValue& json, ModelConfig&) {
  const JsonValue limits = json["time_step_limit"];
  const std::vector<JsonValue> both = limits.items();
  const auto is_endless = [](const JsonValue& it) {
    return it.is_object() || it.number_or(1e30) >= 1e30;
  };
  if (limits.present() && (both.size() != 2 || both[0].number() > 0 || !is_endless(both[1])))
    limits.reject_as_unimplemented();
}

Setting expansion_setting(std::string_view key, std::string_view size_key) {
  return {
      [=](const JsonValue& json, ModelConfig& config) {
        const int64_t width =
            config.width * (json[key].present() ? json[key].integer(1, max_config_size) : 2);
        int64_t& size = config.extras.recurrent_value_size;
        size = width / config.extras.recurrent_head_count;
        const JsonValue stated = json[size_key];
        if (size * config.extras.recurrent_head_count != width ||
            (stated.present() && !stated.is_text() && stated.integer(1, max_config_size) != size)) {
          stated.reject(fmt::format("but the heads should fill a width of {}", width));
        }
      },
      [=](const ModelConfig& config, const JsonWriter& json) {
        const RecurrentHeads heads = recurrence_of(config).heads;
        if (heads.value_width() % config.width != 0)
          fail("the recurrent heads of a {} model must fill a multiple of its width",
               config.family);
        json.set_integer(key, heads.value_width() / config.width);
        json.set_integer(size_key, heads.value_size);
      }};
}

/// llama.cpp norms each group on its own.
Setting group_norm_setting() {
  Setting setting = flag_setting(&ModelExtras::norms_by_key_head, group_norm_keys, true);
  setting.write_json = [](const ModelConfig& config, const JsonWriter& json) {
    if (selective_scan_of(config).norm_group_count > 1)
      json.set_boolean(group_norm_keys.json, true);
  };
  return setting;
}

}  // namespace

ModelConfig selective_scan_defaults(int64_t context) {
  ModelConfig config = rotary_defaults(context);
  config.convolution_taps = 4;
  config.extras = {.recurrent_head_count = 128,
                   .recurrent_key_head_count = 8,
                   .recurrent_key_size = 128,
                   .recurrent_value_size = 64,
                   .has_tap_biases = true};
  return config;
}

Settings selective_scan_settings(RecurrenceKeys keys, std::string_view tap_bias_key,
                                 std::string_view bias_key) {
  return recurrence_settings(keys) +
         Settings{
             flag_setting(&ModelExtras::has_tap_biases, {tap_bias_key, "ingot.tap_biases"}, true),
             flag_setting(&ModelExtras::has_recurrent_biases, {bias_key, "ingot.recurrent_biases"}),
             unfollowed("the biases of the recurrence",
                        [](const ModelConfig& it) {
                          return it.extras.has_recurrent_biases || !it.extras.has_tap_biases;
                        }),
             {refuse_step_limits},
             // These say how the weights were first drawn, or how transformers runs.
             passed_over({"time_step_min", "time_step_max", "time_step_floor", "time_step_rank",
                          "rescale_prenorm_residual", "residual_in_fp32", "chunk_size",
                          "mamba_chunk_size", "use_mamba_kernels"}),
         };
}

Settings expanded_scan_settings(std::string_view expansion_key, std::string_view size_key) {
  return {
      expansion_setting(expansion_key, size_key),
      group_norm_setting(),
      unfollowed("the width of the recurrence",
                 [](const ModelConfig& it) {
                   return recurrence_of(it).heads.value_width() != 2 * it.width;
                 }),
      unfollowed("the one norm for all groups",
                 [](const ModelConfig& it) {
                   return selective_scan_of(it).norm_group_count !=
                          it.extras.recurrent_key_head_count;
                 }),
  };
}

SelectiveScanSpec selective_scan_of(const ModelConfig& config) {
  RecurrentHeads heads = recurrence_of(config).heads;
  heads.corrects = false;
  return {.heads = heads,
          .tap_count = config.convolution_taps,
          .norm_epsilon = config.norm_epsilon,
          .norm_group_count = config.extras.norms_by_key_head ? heads.key_head_count : 1,
          .has_tap_biases = config.extras.has_tap_biases,
          .has_bias = config.extras.has_recurrent_biases};
}

TensorRules selective_scan_tensors(bool beside_attention) {
  const auto either = [&](const char* alone, const char* beside) {
    return beside_attention ? beside : alone;
  };
  return {
      {"recurrence_input", either("mixer.in_proj", "mamba.in_proj"), "ssm_in"},
      {"recurrence_convolution", either("mixer.conv1d", "mamba.conv1d"), "ssm_conv1d"},
      {"recurrence_convolution.weight",
       either("mixer.conv1d.weight", "mamba.conv1d.weight"),
       "ssm_conv1d.weight",
       {},
       as_matrix},
      {"recurrence.log_rates", either("mixer.A_log", "mamba.A_log"), "ssm_a", {}, as_rates},
      {"recurrence.step_biases", either("mixer.dt_bias", "mamba.dt_bias"), "ssm_dt.bias"},
      {"recurrence.skips", either("mixer.D", "mamba.D"), "ssm_d", {}, as_column},
      {"recurrence_norm", either("mixer.norm", "mamba.norm"), "ssm_norm", {}, by_group},
      {"recurrence_output", either("mixer.out_proj", "mamba.out_proj"), "ssm_out"},
  };
}

TensorRules backbone_tensors() {
  return {
      {"tokens", "backbone.embeddings", "token_embd"},
      {"final_norm", "backbone.norm_f", "output_norm"},
      {"output", "lm_head", "output"},
      {"attention_norm", "norm", "attn_norm"},
  };
}

}  // namespace ingot
