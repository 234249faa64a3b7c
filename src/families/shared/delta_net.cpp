// The tables of a model whose layers are gated attention or a gated delta net.

#include "families/shared/tables.h"

namespace ingot {
namespace {

/// A GGUF has the first head of every key head, then the second of each, and so on. Heads have
/// `size` places each, after `first` that stay where they are.
Arrangement::Order tiled(const ModelConfig& config, int64_t size, int64_t first = 0) {
  const int64_t key_heads = config.extras.recurrent_key_head_count;
  const int64_t sharing = config.extras.recurrent_head_count / key_heads;
  if (sharing == 1) return {};
  return [=](int64_t place) {
    if (place < first) return place;
    const int64_t head = (place - first) / size;
    return place + (head % sharing * key_heads + head / sharing - head) * size;
  };
}

void by_head(const ModelConfig& config, Arrangement& arrangement) {
  arrangement.rows = tiled(config, 1);
}

void by_value(const ModelConfig& config, Arrangement& arrangement) {
  arrangement.rows = tiled(config, config.extras.recurrent_value_size);
}

void by_mixed(const ModelConfig& config, Arrangement& arrangement) {
  const RecurrentHeads heads = recurrence_of(config).heads;
  arrangement.rows = tiled(config, heads.value_size, 2 * heads.key_width());
}

void as_taps(const ModelConfig& config, Arrangement& arrangement) {
  by_mixed(config, arrangement);
  as_matrix(config, arrangement);
}

void as_rates(const ModelConfig& config, Arrangement& arrangement) {
  by_head(config, arrangement);
  negative_exponential(config, arrangement);
}

void by_value_column(const ModelConfig& config, Arrangement& arrangement) {
  arrangement.column_runs = tiled(config, 1);
  arrangement.run_length = config.extras.recurrent_value_size;
}

}  // namespace

ModelConfig delta_net_defaults() {
  ModelConfig config = rotary_defaults(32768);
  config.head_size = 256;
  config.head_norms = true;
  config.convolution_taps = 4;
  config.extras = {.rotary_share = 0.25,
                   .recurrent_head_count = 32,
                   .recurrent_key_head_count = 16,
                   .recurrent_key_size = 128,
                   .recurrent_value_size = 128};
  return config;
}

Settings delta_net_settings(bool has_axes) {
  return size_settings({.has_json_default = false}, LayerKind::recurrence) +
         Settings{
             rope_setting({.is_partial = true, .has_axes = has_axes}),
             attention_bias_setting(),
             unfollowed("the biases",
                        [](const ModelConfig& it) { return it.some_biases.attention_output; }),
             fixed_text("hidden_act", "silu"),
             fixed_flag("attn_output_gate", true),
             layer_period_setting({.other = LayerKind::recurrence,
                                   .usual = 4,
                                   .keys = {"full_attention_interval", "full_attention_interval"},
                                   .gguf_list_key = "attention.recurrent_layers"}),
         } +
         recurrence_settings({"linear_conv_kernel_dim", "linear_num_value_heads",
                              "linear_num_key_heads", "linear_key_head_dim",
                              "linear_value_head_dim"}) +
         Settings{unfollowed("the two sizes of the recurrent heads", [](const ModelConfig& it) {
           return it.extras.recurrent_value_size != it.extras.recurrent_key_size;
         })};
}

TensorRules delta_net_tensors() {
  return rotary_tensors() +
         TensorRules{
             {"final_norm", "model.norm", "output_norm", less_one},
             {"attention_norm", "input_layernorm", "attn_norm", less_one},
             {"query_norm", "self_attn.q_norm", "attn_q_norm", less_one},
             {"key_norm", "self_attn.k_norm", "attn_k_norm", less_one},
             {"feed_forward_norm", "post_attention_layernorm", "post_attention_norm", less_one},
             {"recurrence_input", "linear_attn.in_proj_qkv", "attn_qkv", {}, by_mixed},
             {"recurrence_gate", "linear_attn.in_proj_z", "attn_gate", {}, by_value},
             {"recurrence_strength", "linear_attn.in_proj_b", "ssm_beta", {}, by_head},
             {"recurrence_step", "linear_attn.in_proj_a", "ssm_alpha", {}, by_head},
             {"recurrence_convolution", "linear_attn.conv1d", "ssm_conv1d", {}, as_taps},
             {"recurrence.log_rates", "linear_attn.A_log", "ssm_a", {}, as_rates},
             {"recurrence.step_biases", "linear_attn.dt_bias", "ssm_dt.bias", {}, by_head},
             {"recurrence_norm", "linear_attn.norm", "ssm_norm"},
             {"recurrence_output", "linear_attn.out_proj", "ssm_out", {}, by_value_column},
             {"multi_token_embedding_norm", "pre_fc_norm_embedding", "nextn.enorm", less_one},
             {"multi_token_state_norm", "pre_fc_norm_hidden", "nextn.hnorm", less_one},
             {"multi_token_projection", "fc", "nextn.eh_proj"},
             {"multi_token_norm", "norm", "nextn.shared_head_norm", less_one},
         };
}

}  // namespace ingot
