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
