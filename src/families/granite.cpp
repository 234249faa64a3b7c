#include "families/shared/tables.h"

namespace ingot {

Family granite_family() {
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.takes_divisors = true}),
      full_attention_setting(),
      attention_bias_setting(),
      flag_setting(&SomeBiases::feed_forward, {"mlp_bias"}),
      passed_over({}, {"expert_used_count", "expert_shared_feed_forward_length"}),
      // Here this key says whether there is any RoPE.
      {.read_gguf = [](const GgufSettings& it,
                       ModelConfig&) { it.require("rope.scaling.finetuned", 1); }},
  };
  return {.names = {"granite", "granite", "GraniteForCausalLM"},
          .defaults = rotary_defaults(2048),
          .settings = size_settings() + dense_settings() + multiplier_settings() + own,
          .tensors = rotary_tensors() + paired_head_tensors()};
}

}  // namespace ingot
