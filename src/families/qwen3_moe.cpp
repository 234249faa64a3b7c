#include "families/shared/tables.h"

namespace ingot {

Family qwen3_moe_family() {
  ModelConfig defaults = rotary_defaults(32768);
  defaults.key_value_head_count = 4;
  defaults.feed_forward_width = 6144;
  defaults.head_norms = true;
  defaults.extras = {.expert_count = 128, .chosen_expert_count = 8, .expert_width = 768};

  const Settings own{
      window_setting(WindowRule::everywhere_if_used),
      attention_bias_setting(),
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      rope_setting(),
      dense_layers_setting(),
  };
  return {.names = {"qwen3_moe", "qwen3moe", "Qwen3MoeForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings({}) + expert_settings() +
                      normalising_settings() + own,
          .tensors = rotary_tensors() + expert_tensors(),
          .layer = [](const ModelConfig& config, int64_t index) {
            return layer_of(config, attention_of(config, index),
                            feed_forward_of(config, index, experts_of(config)));
          }};
}

}  // namespace ingot
