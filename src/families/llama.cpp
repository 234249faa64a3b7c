#include "families/shared/tables.h"

namespace ingot {

Family llama_family() {
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.takes_divisors = true}),
      full_attention_setting(),
      attention_bias_setting(),
      flag_setting(&SomeBiases::feed_forward, {"mlp_bias"}),
  };
  return {.names = {"llama", "llama", "LlamaForCausalLM"},
          .defaults = rotary_defaults(2048),
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors() + paired_head_tensors()};
}

}  // namespace ingot
