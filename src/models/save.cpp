#include "models/save.h"

#include <list>

#include "models/family.h"

namespace ingot {
namespace {

/// The name of the bias that would go with `weight`, or nothing if its module never has one.
std::optional<std::string> bias_of(const std::string& weight) {
  const std::string module = weight.substr(0, weight.rfind('.'));
  if (module == "tokens" || module == "positions" || module == "output") return std::nullopt;
  return module + ".bias";
}

}  // namespace

void write_model(const ModelConfig& config, const HostTensors& parameters, const Path& folder) {
  const Family& family = find_family(config.family);
  StoredTensors stored;
  std::list<HostTensor> made;
  const auto keep = [&](HostTensor tensor) {
    return made.emplace_back(std::move(tensor)).stored();
  };

  for (const auto& [name, tensor] : parameters) {
    const StoredName place = family.stored_name(name);
    stored[place.name] =
        place.transposed ? keep(convert(tensor.stored(), tensor.dtype, true)) : tensor.stored();
    if (const auto bias = bias_of(name); bias && !config.biases && family.always_stores_biases) {
      const int64_t size = tensor.shape[0];
      stored[family.stored_name(*bias).name] =
          keep({DType::f32, {size}, std::vector<std::byte>(size * sizeof(float))});
    }
  }
  make_folders(folder);
  write_safetensors(folder / "model.safetensors", stored, {{"format", "pt"}});
  write_file(folder / "config.json", config_text(config));
  const Path generation = folder / "generation_config.json";
  if (config.sampling != SamplingDefaults{} || is_file(generation)) {
    write_file(generation, generation_config_text(config));
  }
}

void save_model(const Model& model, const Path& folder) {
  write_model(model.config(), read_tensors(model.named_parameters()), folder);
}

}  // namespace ingot
