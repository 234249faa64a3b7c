#include "families/shared/tables.h"

namespace ingot {

Family qwen3_family() {
  ModelConfig defaults = rotary_defaults(32768);
  defaults.head_size = 128;
  defaults.head_norms = true;
  const Settings own{
      activation_setting("hidden_act"),
      window_setting(WindowRule::late_if_used),
      attention_bias_setting(),
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      rope_setting(),
  };
  return {.names = {"qwen3", "qwen3", "Qwen3ForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors()};
}

}  // namespace ingot
