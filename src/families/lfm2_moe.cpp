#include "families/shared/tables.h"

namespace ingot {
namespace {

Layer layer(const ModelConfig& config, int64_t index) {
  ExpertsSpec experts = sigmoid_experts_of(config);
  experts.sigmoid = {.scale = config.extras.expert_scale, .epsilon = 1e-6F};
  Layer branches = plain_layer(config, index);
  branches[1].part = feed_forward_of(config, index, experts);
  return branches;
}

}  // namespace

Family lfm2_moe_family() {
  ModelConfig defaults = short_convolution_defaults();
  defaults.key_value_head_count = 8;
  defaults.feed_forward_width = 7168;
  defaults.extras = {.expert_count = 32,
                     .chosen_expert_count = 4,
                     .expert_width = 1792,
                     .normalises_choices = true,
                     .has_choice_biases = true};

  const Settings own{
      size_setting(&ModelConfig::feed_forward_width, {"intermediate_size", "feed_forward_length"}),
      leading_dense_setting("num_dense_layers", 2),
      sigmoid_gating_setting(),
      flag_setting(&ModelExtras::has_choice_biases, {"use_expert_bias"}),
      number_setting(&ModelExtras::expert_scale, {"routed_scaling_factor", "ingot.expert_scale"}),
      unfollowed("the routing",
                 [](const ModelConfig& it) {
                   return it.extras.expert_scale != 1 || !it.extras.has_choice_biases;
                 }),
  };
  const TensorRules experts{
      {"router", "feed_forward.gate", "ffn_gate_inp"},
      {"choice.bias", "feed_forward.expert_bias", "exp_probs_b.bias"},
      {"experts_gate", "feed_forward.experts.*.w1", "ffn_gate_exps"},
      {"experts_up", "feed_forward.experts.*.w3", "ffn_up_exps"},
      {"experts_down", "feed_forward.experts.*.w2", "ffn_down_exps"},
  };
  return {.names = {"lfm2_moe", "lfm2moe", "Lfm2MoeForCausalLM"},
          .defaults = defaults,
          .settings = short_convolution_settings() + expert_size_settings("num_experts") +
                      normalising_settings() + own,
          .tensors = short_convolution_tensors() + experts,
          .layer = layer,
          .other_tensors = {
              {"experts_gate.weight", "feed_forward.experts.gate_up_proj", "", gate_of_experts},
              {"experts_up.weight", "feed_forward.experts.gate_up_proj", "", up_of_experts},
              {"experts_down.weight", "feed_forward.experts.down_proj", ""},
          }};
}

}  // namespace ingot
