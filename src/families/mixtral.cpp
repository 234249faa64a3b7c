#include "families/shared/tables.h"

namespace ingot {

Family mixtral_family() {
  ModelConfig defaults = rotary_defaults(131072);
  defaults.key_value_head_count = 8;
  defaults.norm_epsilon = 1e-5F;
  defaults.rope = RopeConfig{.theta = 1e6};
  defaults.extras = {.expert_count = 8,
                     .chosen_expert_count = 2,
                     .expert_width = 14336,
                     .normalises_choices = true};

  const Settings own{
      rms_epsilon_setting(),
      fixed_text("hidden_act", "silu"),
      rope_setting({.takes_divisors = true}),
      window_setting(WindowRule::everywhere, 0),
      // Like dropout, the noise is a choice of each training run.
      passed_over({"router_jitter_noise"}),
  };
  const TensorRules experts{
      {"router", "block_sparse_moe.gate", "ffn_gate_inp"},
      {"experts_gate", "block_sparse_moe.experts.*.w1", "ffn_gate_exps"},
      {"experts_up", "block_sparse_moe.experts.*.w3", "ffn_up_exps"},
      {"experts_down", "block_sparse_moe.experts.*.w2", "ffn_down_exps"},
  };
  const TensorRules unstacked{
      {"experts_gate", "", "ffn_gate.*"},
      {"experts_up", "", "ffn_up.*"},
      {"experts_down", "", "ffn_down.*"},
  };
  return {.names = {"mixtral", "llama", "MixtralForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() +
                      expert_size_settings("num_local_experts",
                                           {"intermediate_size", "feed_forward_length"}) +
                      balancing_settings() + own,
          .tensors = rotary_tensors() + paired_head_tensors() + experts,
          .layer =
              [](const ModelConfig& config, int64_t index) {
                return layer_of(config, attention_of(config, index), experts_of(config));
              },
          .other_tensors = expert_tensors() + unstacked,
          .claims = [](const GgufSettings& it) { return it["expert_count"].number_or(0) != 0; }};
}

}  // namespace ingot
