#include "families/shared/tables.h"

namespace ingot {

Family deepseek_v3_family() {
  ModelConfig defaults = latent_defaults(4096);
  ModelExtras& extras = defaults.extras;
  extras.query_rank = 1536;
  extras.plain_key_size = extras.latent_value_size = 128;
  extras.expert_count = 256;
  extras.chosen_expert_count = 8;
  extras.expert_width = extras.shared_expert_width = 2048;
  extras.expert_group_count = 8;
  extras.chosen_group_count = 4;
  extras.expert_scale = 2.5;
  return latent_model({"deepseek_v3", "deepseek2", "DeepseekV3ForCausalLM"}, defaults,
                      leading_dense_setting("first_k_dense_replace", 3));
}

}  // namespace ingot
