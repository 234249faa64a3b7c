#include "families/shared/tables.h"

namespace ingot {

Family granite_family() {
  const Settings own{
      activation_setting("hidden_act"),
      rope_setting({.takes_divisors = true}),
      full_attention_setting(),
      attention_bias_setting(),
      flag_setting(&SomeBiases::feed_forward, {"mlp_bias"}),
      number_setting(&Multipliers::embedding, {"embedding_multiplier", "embedding_scale"}),
      number_setting(&Multipliers::residual, {"residual_multiplier", "residual_scale"}),
      number_setting(&Multipliers::attention, {"attention_multiplier", "attention.scale"}, 1.0F),
      number_setting(&Multipliers::logit_divisor, {"logits_scaling", "logit_scale"}),
      // Here this key says whether there is any RoPE.
      {.read_gguf = [](const GgufSettings& it,
                       ModelConfig&) { it.require("rope.scaling.finetuned", 1); }},
  };
  return {.names = {"granite", "granite", "GraniteForCausalLM"},
          .defaults = rotary_defaults(2048),
          .settings = size_settings() + dense_settings() + own,
          .tensors = rotary_tensors() + paired_head_tensors()};
}

}  // namespace ingot
