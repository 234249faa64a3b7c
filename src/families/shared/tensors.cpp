#include "families/shared/tables.h"

namespace ingot {
namespace {

/// The decoder pairs each row of a head's first half with one of its second.
void paired(const ModelConfig& config, Arrangement& arrangement) {
  arrangement.rows = [size = config.head_width()](int64_t row) {
    const int64_t own = row % size;
    return row - own + (own < size / 2 ? 2 * own : 2 * (own - size / 2) + 1);
  };
}

void as_vector(const ModelConfig&, Arrangement& arrangement) { arrangement.squeezed = 0; }

}  // namespace

void less_one(const ModelConfig&, Arrangement& arrangement) {
  arrangement.values = Arrangement::Values::less_one;
}

void as_matrix(const ModelConfig&, Arrangement& arrangement) { arrangement.squeezed = 1; }

TensorRules rotary_tensors() {
  return {
      {"tokens", "model.embed_tokens", "token_embd"},
      {"final_norm", "model.norm", "output_norm"},
      {"output", "lm_head", "output"},
      {"attention_norm", "input_layernorm", "attn_norm"},
      {"query", "self_attn.q_proj", "attn_q"},
      {"key", "self_attn.k_proj", "attn_k"},
      {"value", "self_attn.v_proj", "attn_v"},
      {"query_norm", "self_attn.q_norm", "attn_q_norm"},
      {"key_norm", "self_attn.k_norm", "attn_k_norm"},
      {"attention_output", "self_attn.o_proj", "attn_output"},
      {"feed_forward_norm", "post_attention_layernorm", "ffn_norm"},
      {"gate", "mlp.gate_proj", "ffn_gate"},
      {"up", "mlp.up_proj", "ffn_up"},
      {"down", "mlp.down_proj", "ffn_down"},
  };
}

TensorRules paired_head_tensors() {
  return {
      {"query", "self_attn.q_proj", "attn_q", {}, paired},
      {"key", "self_attn.k_proj", "attn_k", {}, paired},
  };
}

TensorRules expert_tensors() {
  return {
      {"router", "mlp.gate", "ffn_gate_inp"},
      {"experts_gate", "mlp.experts.*.gate_proj", "ffn_gate_exps"},
      {"experts_up", "mlp.experts.*.up_proj", "ffn_up_exps"},
      {"experts_down", "mlp.experts.*.down_proj", "ffn_down_exps"},
      {"shared_router", "mlp.shared_expert_gate", "ffn_gate_inp_shexp", {}, as_vector},
      {"shared_gate", "mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
      {"shared_up", "mlp.shared_expert.up_proj", "ffn_up_shexp"},
      {"shared_down", "mlp.shared_expert.down_proj", "ffn_down_shexp"},
  };
}

}  // namespace ingot
