#include "support/adapters.h"

#include <random>

namespace ingot::testing {

Model save_lively_adapter(const Model& base, const LoraOptions& options,
                          const std::filesystem::path& folder) {
  const Model adapted = add_adapter(base, options);
  std::mt19937 random(options.seed);
  for (const auto& [name, tensor] : adapted.named_parameters()) {
    if (!name.ends_with(".lora_b")) continue;
    std::vector<float> values(tensor.element_count());
    for (float& value : values) value = std::uniform_real_distribution<float>(-0.2F, 0.2F)(random);
    tensor.write_floats(values);
  }
  save_adapter(adapted, folder);
  return load_adapter(base, folder);
}

}  // namespace ingot::testing
