#include "families/shared/tables.h"

namespace ingot {

Family ministral_family() {
  ModelConfig defaults = rotary_defaults(131072);
  defaults.key_value_head_count = 8;
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.takes_divisors = true}),
      window_setting(WindowRule::everywhere),
      {.write_json = write_layer_kinds},
  };
  return {.names = {"ministral", "llama", "MinistralForCausalLM"},
          .defaults = defaults,
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors() + paired_head_tensors(),
          // Its GGUF is one of the older family, which has windows by layer too.
          .claims = [](const GgufSettings&) { return false; }};
}

}  // namespace ingot
