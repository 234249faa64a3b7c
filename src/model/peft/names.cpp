#include "model/peft/names.h"

namespace ingot {
namespace {

Place place_of(const ModelConfig& config, const std::string& parameter) {
  return find_family(config.family).place_of(config, parameter, FileFormat::folder);
}

}  // namespace

std::optional<std::string> joined_module(const ModelConfig& config, const std::string& layer) {
  if (try_find_family(config.family) == nullptr) return std::nullopt;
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
  const Family& family = find_family(config.family);
  const std::string name = place_of(config, parameter).name;
  if (parameter == "output.weight") return std::string(family.bare(name));
  const std::string_view prefix = config.extras.is_text_side && family.whole
                                      ? family.whole->adapter_prefix
                                  : family.names.class_prefix.empty() ? family.names.base_prefix
                                                                      : family.names.class_prefix;
  return std::string(prefix).append(family.bare(name));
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
