#include "families/shared/tables.h"

namespace ingot {
namespace {

Layer layer(const ModelConfig& config, int64_t index) {
  AttentionSpec attention = attention_of(config, index);
  DenseSpec dense = dense_of(config);
  attention.is_packed = dense.is_packed = true;
  return layer_of(config, attention, dense);
}

}  // namespace

Family phi3_family() {
  ModelConfig defaults = rotary_defaults(4096);
  defaults.norm_epsilon = 1e-5F;
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.is_partial = true, .may_be_long = true}),
      window_setting(WindowRule::everywhere, 0),
      no_padding_setting(),
      fixed_flag("lm_head_bias", false),
      passed_over({"original_max_position_embeddings", "full_attn_mod", "interpolate_factor"}),
  };
  const TensorRules packed{
      {"query_key_value", "self_attn.qkv_proj", "attn_qkv"},
      {"gate_up", "mlp.gate_up_proj", "ffn_up"},
  };
  return {.names = {"phi3", "phi3", "Phi3ForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors() + packed,
          .layer = layer};
}

}  // namespace ingot
