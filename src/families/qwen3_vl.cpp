#include "families/shared/tables.h"

namespace ingot {

Family qwen3_vl_family() {
  ModelConfig defaults = rotary_defaults(128000);
  defaults.head_size = 128;
  defaults.head_norms = true;
  defaults.rope->theta = 500000;
  defaults.extras.axis_sections = {24, 20, 20};
  const Settings own{
      activation_setting("hidden_act"),
      attention_bias_setting(),
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      rope_setting({.has_axes = true}),
      passed_over({}, {"n_deepstack_layers"}),
  };
  return {
      .names = {"qwen3_vl_text", "qwen3vl", "Qwen3VLTextModel"},
      .defaults = defaults,
      .settings = size_settings() + dense_settings() + own,
      .tensors = rotary_tensors(),
      .layer =
          [](const ModelConfig& config, int64_t index) {
            return layer_of(config, on_axes(config, attention_of(config, index)), dense_of(config));
          },
      .whole =
          Family::Whole{
              "qwen3_vl", {"model.language_model.", "language_model."}, "model.language_model."},
      .unused_prefixes = {"visual."},
      .towers = merging_towers};
}

}  // namespace ingot
