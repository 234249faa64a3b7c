#include "families/shared/tables.h"

namespace ingot {

Family qwen3_5_family() {
  ModelConfig defaults = delta_net_defaults();
  defaults.key_value_head_count = 4;
  defaults.extras.axis_sections = {11, 11, 10};
  return {.names = {"qwen3_5_text", "qwen35", "Qwen3_5ForCausalLM"},
          .defaults = defaults,
          .settings = delta_net_settings() + dense_settings(),
          .tensors = delta_net_tensors(),
          .layer =
              [](const ModelConfig& config, int64_t index) {
                return layer_of(config, mixer_on_axes(config, index), dense_of(config));
              },
          .whole = Family::Whole{"qwen3_5", {"model.language_model.", "language_model."}, "model."},
          .unused_prefixes = {"visual."},
          .multi_token_prefix = "mtp.",
          .towers = merging_towers};
}

}  // namespace ingot
