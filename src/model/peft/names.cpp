#include "model/peft/names.h"

namespace ingot {
namespace {

Place place_of(const ModelConfig& config, const std::string& parameter) {
  return find_family(config.family).place_of(config, parameter, FileFormat::folder);
}

/// Where transformers has a layer's weight once it is loaded, if published files differ from that.
Place loaded_place(const ModelConfig& config, const std::string& layer) {
  const Place usual = place_of(config, layer + ".weight");
  const std::string published = usual.is_stack() ? usual.name_of(0) : usual.name;
  return find_family(config.family)
      .place_in(config, layer + ".weight", FileFormat::folder, [&](const std::string& name) {
        return name != published && !name.ends_with("_blocks");
      });
}

/// With the prefix of the class that transformers chooses.
std::string in_class(const ModelConfig& config, const std::string& name) {
  const Family& family = find_family(config.family);
  if (config.extras.is_bare) return std::string(family.bare(name));
  const std::string_view prefix = config.extras.is_text_side && family.whole
                                      ? family.whole->adapter_prefix
                                  : family.names.class_prefix.empty() ? family.names.base_prefix
                                                                      : family.names.class_prefix;
  return std::string(prefix).append(family.bare(name));
}

}  // namespace

std::optional<std::string> joined_module(const ModelConfig& config, const std::string& layer) {
  if (try_find_family(config.family) == nullptr || is_stack(layer)) return std::nullopt;
  const Place place = place_of(config, layer + ".weight");
  return place.arrangement.share ? std::optional(place.name) : std::nullopt;
}

bool can_replace(const ModelConfig& config, const std::string& parameter) {
  const Place place = place_of(config, parameter);
  return !place.arrangement.share && !place.is_stack() && !place.name.empty();
}

Arrangement shared_b(const Arrangement& weight, int64_t rank) {
  return {.shape = Shape{weight.shape->front(), rank},
          .share = [=](int64_t row) { return weight.share(row) / weight.shape->back() * rank; }};
}

std::string peft::parameter_name(const ModelConfig& config, const std::string& parameter) {
  const std::string name = place_of(config, parameter).name;
  return parameter == "output.weight" ? std::string(find_family(config.family).bare(name))
                                      : in_class(config, name);
}

peft::RoutedName peft::routed_name(const AdapterSites& sites, const std::string& layer) {
  const std::string name = in_class(sites.config, loaded_place(sites.config, layer).name);
  if (is_router(layer)) return {layer_of(name), "weight"};
  constexpr std::string_view experts = ".experts";
  const bool is_gated = sites.routed.contains(layer_of(layer) + ".experts_gate");
  return {name.substr(0, name.rfind(experts) + experts.size()), layer.ends_with("_down")
                                                                    ? "down_proj"
                                                                : is_gated ? "gate_up_proj"
                                                                           : "up_proj"};
}

std::vector<peft::Entry> peft::routed_entries(const AdapterSites& sites, const std::string& layer,
                                              int64_t rank, bool is_wrapped) {
  const Shape& weight = sites.routed.at(layer);
  const auto [module, parameter] = routed_name(sites, layer);
  const std::string stem = module + (is_wrapped ? ".base_layer" : "");
  const auto [a, b] = factor_shapes(weight, rank);
  std::vector<Entry> entries{{owner_of_a(layer) + ".lora_a", a, stem + ".lora_A.weight"},
                             {layer + ".lora_b", b, stem + ".lora_B.weight"}};
  if (is_router(layer)) return entries;

  // Its A is [experts x rank, inputs], and its B [outputs, rank x experts].
  const int64_t count = weight[0], outputs = weight[1];
  const bool is_joined = parameter == "gate_up_proj";
  const Arrangement stored = loaded_place(sites.config, layer).arrangement;
  const auto output_of = [=, is_second = is_joined && layer.ends_with("_up")](int64_t own) {
    // A family that stores the matrices transposed says where an output's column is.
    return stored.step > 1 ? stored.share(own) : own + (is_second ? outputs : 0);
  };
  entries[0].arrangement = {.shape = Shape{count * rank, weight[2]}};
  entries[1].arrangement = {
      .shape = Shape{(is_joined ? 2 : 1) * outputs, rank * count},
      .share = [=](int64_t row) { return output_of(row % outputs) * rank * count + row / outputs; },
      .step = count};
  return entries;
}

std::vector<peft::Entry> peft::entries_of(const ModelConfig& config, const Lora& lora,
                                          const std::string& layer, const Shape& weight) {
  const std::string module = module_name(config, layer);
  const int64_t rank = lora.size_of(layer).rank;
  std::vector<Entry> entries{{layer + ".lora_a", {rank, weight[1]}, module + ".lora_A.weight"},
                             {layer + ".lora_b", {weight[0], rank}, module + ".lora_B.weight"}};
  if (layer == "tokens") {
    // PEFT takes an id for the input, and so has the transpose of our change.
    entries[0].theirs = module + ".lora_embedding_B";
    entries[1].theirs = module + ".lora_embedding_A";
    for (Entry& entry : entries) entry.arrangement.is_transposed = true;
  }
  if (lora.is_decomposed)
    entries.push_back({layer + ".lora_magnitudes", {weight[0]}, module + ".lora_magnitude_vector"});
  if (const Arrangement whole = place_of(config, layer + ".weight").arrangement; whole.share) {
    entries[1].arrangement = shared_b(whole, rank);
    if (lora.is_decomposed) {
      entries[2].shape.push_back(1);
      entries[2].arrangement = shared_b(whole, 1);
      entries[2].arrangement.shape = Shape{whole.shape->front()};
    }
  }
  return entries;
}

peft::Entry peft::entry_of(const ModelConfig& config, const std::string& parameter,
                           const Shape& shape) {
  return {parameter, shape, parameter_name(config, parameter),
          place_of(config, parameter).arrangement};
}

}  // namespace ingot
