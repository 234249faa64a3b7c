#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/peft/names.h"

namespace ingot {
namespace {

using namespace peft;
using Json = nlohmann::json;

/// By the last part of their names, where that chooses no other layer.
std::set<std::string> target_names(const AdapterSites& sites, const Lora& lora) {
  const auto last_part = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  std::set<std::string> plain;
  for (const auto& [layer, shape] : sites.layers) {
    if (!lora.layers.contains(layer)) plain.insert(last_part(module_name(sites.config, layer)));
  }
  std::set<std::string> targets;
  for (const std::string& layer : lora.layers) {
    if (sites.routed.contains(layer)) continue;
    const std::string name = module_name(sites.config, layer);
    targets.insert(plain.contains(last_part(name)) ? name : last_part(name));
  }
  return targets;
}

Json settings_of(const AdapterSites& sites, const Lora& lora) {
  const ModelConfig& config = sites.config;
  const Place first =
      find_family(config.family)
          .place_of(config, sites.layers.begin()->first + ".weight", FileFormat::folder);
  Json json{{"peft_type", "LORA"},
            {"task_type", config.extras.is_bare ? "FEATURE_EXTRACTION" : "CAUSAL_LM"},
            {"base_model_name_or_path", lora.base_name.empty() ? Json() : Json(lora.base_name)},
            {"r", lora.rank},
            {"lora_alpha", shortest_number(lora.alpha)},
            {"use_rslora", lora.rank_stabilized},
            {"lora_dropout", 0.0},
            {"bias", "none"},
            {"fan_in_fan_out", first.arrangement.is_transposed},
            {"target_modules", target_names(sites, lora)},
            {"inference_mode", true}};
  if (lora.is_decomposed) json["use_dora"] = true;
  std::set<std::string> parameters;
  for (const auto& [layer, shape] : sites.routed) {
    if (lora.layers.contains(layer)) parameters.insert(routed_name(sites, layer).whole());
  }
  if (!parameters.empty()) json["target_parameters"] = parameters;
  for (const auto& [layer, size] : lora.own_sizes) {
    const std::string name = sites.routed.contains(layer) ? routed_name(sites, layer).whole()
                                                          : module_name(config, layer);
    json["rank_pattern"][name] = size.rank;
    json["alpha_pattern"][name] = shortest_number(size.alpha);
  }
  std::set<std::string> whole;
  for (const std::string& name : lora.replaced) {
    if (!lora.layers.contains(layer_of(name))) whole.insert(layer_of(parameter_name(config, name)));
  }
  if (!whole.empty()) json["modules_to_save"] = whole;
  return json;
}

}  // namespace

void write_peft_adapter(const AdapterSites& sites, const Lora& lora, const HostTensors& tensors,
                        const Path& folder) {
  HostTensors arranged;
  const auto put = [&](const Entry& entry) {
    const Arrangement& how = entry.arrangement;
    const std::string name = std::string(wrapper_prefix) + entry.theirs;
    HostTensor own = convert(tensors.at(entry.ours).stored(), DType::f32);
    own.shape = entry.shape;
    if (how.share)
      return how.put_share(
          own, arranged.try_emplace(name, HostTensor::zeros(DType::f32, how.stored_shape({})))
                   .first->second);
    arranged[name] = how.stored(std::move(own));
    arranged[name].shape = how.stored_shape(entry.shape);
  };
  for (const std::string& layer : lora.layers) {
    const bool is_wrapped = owner_of_a(layer).ends_with(".experts_up") &&
                            lora.layers.contains(layer_of(layer) + ".experts_down");
    std::ranges::for_each(sites.routed.contains(layer)
                              ? routed_entries(sites, layer, lora.size_of(layer).rank, is_wrapped)
                              : entries_of(sites.config, lora, layer, sites.layers.at(layer)),
                          put);
  }
  for (const std::string& name : lora.replaced) {
    Entry entry = entry_of(sites.config, name, sites.parameters.at(name));
    if (lora.layers.contains(layer_of(name)))
      entry.theirs.insert(entry.theirs.rfind('.'), ".base_layer");
    put(entry);
  }

  StoredTensors stored;
  for (const auto& [name, tensor] : arranged) stored[name] = tensor.stored();
  make_folders(folder);
  write_safetensors(folder / weights_file, stored, {{"format", "pt"}});
  // The base's name may be a path, which need not be UTF-8.
  write_file(folder / config_file,
             settings_of(sites, lora).dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace ingot
