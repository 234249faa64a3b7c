#include "families/shared/tables.h"

namespace ingot {

Family qwen2_family() {
  ModelConfig defaults = rotary_defaults(32768);
  defaults.some_biases.query_key_value = true;
  const Settings own{
      activation_setting("hidden_act"),
      window_setting(WindowRule::late_if_used),
      rope_setting(),
  };
  return {.names = {"qwen2", "qwen2", "Qwen2ForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors()};
}

}  // namespace ingot
