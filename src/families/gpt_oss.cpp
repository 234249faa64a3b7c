#include "families/shared/tables.h"
#include "kernels/constants/clamped.h"

namespace ingot {
namespace {

// A folder has each expert's matrices transposed, and the gate's outputs take turns with those that
// they gate.

template <int64_t Which>
void widening(const ModelConfig& config, Arrangement& arrangement) {
  const int64_t inner = config.extras.expert_width;
  arrangement.shape = {config.extras.expert_count, config.width, 2 * inner};
  arrangement.step = 2 * inner;
  arrangement.share = [=, width = config.width](int64_t row) {
    return 2 * (row / inner * width * inner + row % inner) + Which;
  };
}

/// In MXFP4 they are not transposed.
template <int64_t Which>
void widening_blocks(const ModelConfig& config, Arrangement& arrangement) {
  arrangement.shape = {config.extras.expert_count, 2 * config.extras.expert_width, config.width};
  arrangement.share = [width = config.width](int64_t row) { return (2 * row + Which) * width; };
}

template <int64_t Which>
void widening_bias(const ModelConfig& config, Arrangement& arrangement) {
  const int64_t inner = config.extras.expert_width;
  arrangement.shape = {config.extras.expert_count, 2 * inner};
  arrangement.step = 2;
  arrangement.share = [=](int64_t expert) { return 2 * expert * inner + Which; };
}

void narrowing(const ModelConfig& config, Arrangement& arrangement) {
  const int64_t inner = config.extras.expert_width;
  arrangement.shape = {config.extras.expert_count, inner, config.width};
  arrangement.step = config.width;
  arrangement.share = [=, width = config.width](int64_t row) {
    return row / width * inner * width + row % width;
  };
}

void refuse_other_limit(const JsonValue& json, ModelConfig&) {
  constexpr double limit = slang::clamped::clamp_limit;
  if (json["swiglu_limit"].number_or(limit) != limit)
    json["swiglu_limit"].reject_as_unimplemented();
}

Layer layer(const ModelConfig& config, int64_t index) {
  AttentionSpec attention = attention_of(config, index);
  attention.has_sinks = true;
  ExpertsSpec experts = experts_of(config);
  experts.curve = ExpertCurve::clamped_swiglu;
  experts.has_bias = true;
  return layer_of(config, attention, experts);
}

}  // namespace

Family gpt_oss_family() {
  ModelConfig defaults = rotary_defaults(131072);
  defaults.key_value_head_count = 8;
  defaults.head_size = 64;
  defaults.norm_epsilon = 1e-5F;
  defaults.some_biases = {.query_key_value = true, .attention_output = true};
  defaults.rope = RopeConfig{.theta = 150000};
  defaults.window = 128;
  defaults.extras = {.expert_count = 128,
                     .chosen_expert_count = 4,
                     .expert_width = 2880,
                     .normalises_choices = true};

  const Settings own{
      rms_epsilon_setting(),
      rope_setting({.is_required = true}),
      attention_bias_setting(),
      unfollowed("attention without biases",
                 [](const ModelConfig& it) { return !it.some_biases.attention_output; }),
      layer_period_setting({.other = LayerKind::sliding_attention,
                            .usual = 2,
                            .keys = {.gguf = "attention.sliding_window_pattern"},
                            .gguf_list_key = "attention.sliding_window_pattern"}),
      sliding_window_setting(),
      size_setting(&ModelExtras::expert_width, {.gguf = "feed_forward_length"}),
      {refuse_other_limit},
      passed_over({"hidden_act", "experts_per_token", "initial_context_length"}),
  };
  const TensorRules tensors{
      {"attention.sinks", "self_attn.sinks", "attn_sinks.weight"},
      {"feed_forward_norm", "post_attention_layernorm", "post_attention_norm"},
      {"router", "mlp.router", "ffn_gate_inp"},
      {"experts_gate.weight", "mlp.experts.gate_up_proj", "ffn_gate_exps.weight", widening<0>},
      {"experts_up.weight", "mlp.experts.gate_up_proj", "ffn_up_exps.weight", widening<1>},
      {"experts_down.weight", "mlp.experts.down_proj", "ffn_down_exps.weight", narrowing},
      {"experts_gate.bias", "mlp.experts.gate_up_proj_bias", "ffn_gate_exps.bias",
       widening_bias<0>},
      {"experts_up.bias", "mlp.experts.gate_up_proj_bias", "ffn_up_exps.bias", widening_bias<1>},
      {"experts_down.bias", "mlp.experts.down_proj_bias", "ffn_down_exps.bias"},
  };
  const TensorRules in_mxfp4{
      {"experts_gate.weight", "mlp.experts.gate_up_proj_blocks", "", widening_blocks<0>},
      {"experts_up.weight", "mlp.experts.gate_up_proj_blocks", "", widening_blocks<1>},
      {"experts_down.weight", "mlp.experts.down_proj_blocks", ""},
  };
  return {.names = {"gpt_oss", "gpt-oss", "GptOssForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + own + balancing_settings() +
                      expert_size_settings("num_local_experts",
                                           {"intermediate_size", "expert_feed_forward_length"}),
          .tensors = rotary_tensors() + tensors,
          .layer = layer,
          .other_tensors = in_mxfp4};
}

}  // namespace ingot
