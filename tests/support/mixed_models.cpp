#include "support/mixed_models.h"

#include <algorithm>

#include "model/outline.h"
#include "support/small_model.h"

namespace ingot::testing {

ModelConfig mixed_config(std::string_view family, int64_t context) {
  ModelConfig config = small_config(family);
  config.context = context;
  config.head_size = 16;
  config.feed_forward_width = 40;
  config.window = 21;
  ModelExtras& extras = config.extras;
  if (extras.recurrent_head_count > 0) {
    config.layer_kinds.front() = LayerKind::recurrence;
    extras.recurrent_key_head_count = 2;
    extras.recurrent_head_count = 4;
    extras.recurrent_key_size = 12;
    extras.recurrent_value_size = 10;
  }
  if (family == "lfm2_moe") config.layer_kinds.front() = LayerKind::convolution;
  if (family == "smollm3") extras.layers_without_rope = {1};
  if (family == "nemotron_h") {
    config.layer_count = 4;
    config.layer_kinds.insert(config.layer_kinds.end(),
                              {LayerKind::feed_forward, LayerKind::experts});
    extras.expert_input_width = 24;
  }
  if (family == "ministral3") {
    extras.query_growth = 0.5F;
    extras.query_growth_period = 9;
  }
  if (family == "gemma4_text") {
    config.layer_count = 4;
    config.layer_kinds.insert(config.layer_kinds.end(),
                              {LayerKind::sliding_attention, LayerKind::attention});
    extras.full_head_size = 24;
    extras.full_key_value_head_count = 1;
    extras.full_keys_are_values = true;
    extras.borrowing_layer_count = 2;
    extras.layer_input_width = 8;
    extras.logit_cap = 3;
    extras.expert_count = 5;
  }
  if (extras.latent_rank > 0) {
    extras.latent_rank = extras.query_rank = 32;
    extras.plain_key_size = 32;
    extras.latent_value_size = 8;
    extras.expert_group_count = extras.chosen_group_count = 1;
  }
  if (extras.expert_count > 0) {
    extras.expert_count = 5;
    extras.chosen_expert_count = 2;
    extras.expert_width = 16;
    extras.shared_expert_width = std::min<int64_t>(extras.shared_expert_width, 24);
  }
  return config;
}

Model held_model(const Device& device, const ModelConfig& config, DType dtype) {
  const Model source = small_model(device, config);
  const ParameterSource held([&](const ParameterInfo& info) {
    const Tensor x =
        std::ranges::find(source.named_parameters(), info.name, &NamedTensor::name)->tensor;
    return cast(x.detach(), held_dtype(info.role, dtype, dtype, true));
  });
  return {config, held, dtype};
}

}  // namespace ingot::testing
