#include "families/shared/tables.h"

namespace ingot {

Family qwen3_5_moe_family() {
  ModelConfig defaults = delta_net_defaults();
  defaults.key_value_head_count = 2;
  defaults.extras.expert_count = 256;
  defaults.extras.chosen_expert_count = 8;
  defaults.extras.expert_width = defaults.extras.shared_expert_width = 512;
  defaults.extras.normalises_choices = true;
  defaults.extras.axis_sections = {11, 11, 10};

  const Settings own{
      rms_epsilon_setting(),
      size_setting(&ModelExtras::shared_expert_width,
                   {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}),
  };
  return {
      .names = {"qwen3_5_moe_text", "qwen35moe", "Qwen3_5MoeForCausalLM"},
      .defaults = defaults,
      .settings = delta_net_settings() + expert_settings() + own,
      .tensors = delta_net_tensors() + expert_tensors(),
      .layer =
          [](const ModelConfig& config, int64_t index) {
            return layer_of(config, mixer_on_axes(config, index), experts_of(config));
          },
      .whole = Family::Whole{"qwen3_5_moe", {"model.language_model.", "language_model."}, "model."},
      .unused_prefixes = {"visual."},
      .multi_token_prefix = "mtp.",
      .towers = merging_towers};
}

}  // namespace ingot
