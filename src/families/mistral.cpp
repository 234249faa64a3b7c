#include "families/shared/tables.h"

namespace ingot {

Family mistral_family() {
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.takes_divisors = true}),
      window_setting(WindowRule::everywhere),
  };
  return beside_pixtral({.names = {"mistral", "llama", "MistralForCausalLM"},
                         .defaults = rotary_defaults(131072),
                         .settings = size_settings() + dense_settings() + own,
                         .tensors = rotary_tensors() + paired_head_tensors(),
                         .claims = [](const GgufSettings& it) {
                           return it["attention.sliding_window"].number_or(0) != 0 &&
                                  it["expert_count"].number_or(0) == 0;
                         }});
}

}  // namespace ingot
