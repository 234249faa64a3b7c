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

void half_of_experts(const ModelConfig& config, Arrangement& arrangement, int64_t which) {
  const int64_t width = config.extras.expert_width;
  set_share(arrangement, {config.extras.expert_count, 2 * width, config.width},
            {2 * width, which * width, width});
}

}  // namespace

void less_one(const ModelConfig&, Arrangement& arrangement) {
  arrangement.values = Arrangement::Values::less_one;
}

void negative_exponential(const ModelConfig&, Arrangement& arrangement) {
  arrangement.values = Arrangement::Values::negative_exponential;
}

void as_matrix(const ModelConfig&, Arrangement& arrangement) { arrangement.squeezed = 1; }

void set_share(Arrangement& arrangement, Shape whole, Stripe stripe) {
  arrangement.share = [stripe, length = whole.back()](int64_t row) {
    return (row / stripe.count * stripe.period + stripe.first + row % stripe.count) * length;
  };
  arrangement.shape = std::move(whole);
}

void gate_of_experts(const ModelConfig& config, Arrangement& arrangement) {
  half_of_experts(config, arrangement, 0);
}

void up_of_experts(const ModelConfig& config, Arrangement& arrangement) {
  half_of_experts(config, arrangement, 1);
}

Family beside_pixtral(Family text) {
  text.whole = {"mistral3",
                {"model.language_model.", "language_model.model.", "language_model."},
                "model.language_model."};
  text.unused_prefixes = {"vision_tower.", "multi_modal_projector."};
  return text;
}

TensorRules joined_gguf_experts() {
  return {{"experts_gate", "", "ffn_gate_up_exps", {}, gate_of_experts},
          {"experts_up", "", "ffn_gate_up_exps", {}, up_of_experts}};
}

TensorRules four_norm_tensors(const TensorRule::Transform& in_folder) {
  return {
      {"final_norm", "model.norm", "output_norm", in_folder},
      {"attention_norm", "input_layernorm", "attn_norm", in_folder},
      {"query_norm", "self_attn.q_norm", "attn_q_norm", in_folder},
      {"key_norm", "self_attn.k_norm", "attn_k_norm", in_folder},
      {"attention_output_norm", "post_attention_layernorm", "post_attention_norm", in_folder},
      {"feed_forward_norm", "pre_feedforward_layernorm", "ffn_norm", in_folder},
      {"feed_forward_output_norm", "post_feedforward_layernorm", "post_ffw_norm", in_folder},
  };
}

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
      {"choice.bias", "mlp.gate.e_score_correction_bias", "exp_probs_b.bias"},
      {"shared_router", "mlp.shared_expert_gate", "ffn_gate_inp_shexp", {}, as_vector},
      {"shared_gate", "mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
      {"shared_up", "mlp.shared_expert.up_proj", "ffn_up_shexp"},
      {"shared_down", "mlp.shared_expert.down_proj", "ffn_down_shexp"},
  };
}

}  // namespace ingot
