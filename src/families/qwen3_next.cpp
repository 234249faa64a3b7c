#include "families/shared/tables.h"

namespace ingot {
namespace {

// One matrix has, for each key head in turn, its query, its key, and the values and gates of the
// heads that it serves. Another has their strengths and steps in the same way.

void as_mixed(const ModelConfig& config, Arrangement& arrangement) {
  const RecurrentHeads heads = recurrence_of(config).heads;
  const int64_t values = heads.value_width() / heads.key_head_count;
  const int64_t period = 2 * (heads.key_size + values);
  arrangement.shape = {heads.key_head_count * period, config.width};
  arrangement.share = [=, width = config.width](int64_t row) {
    const int64_t kind = std::min<int64_t>(row / heads.key_width(), 2);
    const int64_t own = row - kind * heads.key_width();
    const int64_t size = kind < 2 ? heads.key_size : values;
    return (own / size * period + kind * heads.key_size + own % size) * width;
  };
}

void as_gates(const ModelConfig& config, Arrangement& arrangement) {
  const RecurrentHeads heads = recurrence_of(config).heads;
  const int64_t values = heads.value_width() / heads.key_head_count;
  const int64_t period = 2 * (heads.key_size + values);
  set_share(arrangement, {heads.key_head_count * period, config.width},
            {period, period - values, values});
}

template <int64_t Which>
void by_head(const ModelConfig& config, Arrangement& arrangement) {
  const int64_t count = config.extras.recurrent_head_count;
  const int64_t sharing = count / config.extras.recurrent_key_head_count;
  set_share(arrangement, {2 * count, config.width}, {2 * sharing, Which * sharing, sharing});
}

Layer layer(const ModelConfig& config, int64_t index) {
  return layer_of(config, gated_mixer_of(config, index),
                  feed_forward_of(config, index, experts_of(config)));
}

}  // namespace

Family qwen3_next_family() {
  ModelConfig defaults = delta_net_defaults();
  defaults.key_value_head_count = 2;
  defaults.feed_forward_width = 5632;
  defaults.extras.expert_count = defaults.extras.expert_width =
      defaults.extras.shared_expert_width = 512;
  defaults.extras.chosen_expert_count = 10;
  defaults.extras.normalises_choices = true;

  const Settings own{
      size_setting(&ModelExtras::shared_expert_width,
                   {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}),
      dense_layers_setting(),
  };
  // Its GGUF leaves the heads in their order.
  const TensorRules recurrence{
      {"recurrence_input", "linear_attn.in_proj_qkvz", "attn_qkv", as_mixed},
      {"recurrence_gate", "linear_attn.in_proj_qkvz", "attn_gate", as_gates},
      {"recurrence_strength", "linear_attn.in_proj_ba", "ssm_ba", by_head<0>, by_head<0>},
      {"recurrence_step", "linear_attn.in_proj_ba", "ssm_ba", by_head<1>, by_head<1>},
      {"recurrence_convolution", "", "ssm_conv1d", {}, as_matrix},
      {"recurrence.log_rates", "", "ssm_a", {}, negative_exponential},
      {"recurrence.step_biases", "", "ssm_dt.bias"},
      {"recurrence_output", "", "ssm_out"},
  };
  return {.names = {"qwen3_next", "qwen3next", "Qwen3NextForCausalLM"},
          .defaults = defaults,
          .settings = delta_net_settings(false) + dense_settings({}) + expert_settings() +
                      normalising_settings() + own,
          .tensors = delta_net_tensors() + expert_tensors() + recurrence,
          .layer = layer,
          .other_tensors = {{"recurrence_input", "", "ssm_in", {}, as_mixed},
                            {"recurrence_gate", "", "ssm_in", {}, as_gates}},
          .multi_token_prefix = "mtp."};
}

}  // namespace ingot
