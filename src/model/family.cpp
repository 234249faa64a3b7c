#include "model/family.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"

namespace ingot {

std::string Place::name_of(int64_t index) const {
  return std::string(name).replace(name.find('*'), 1, std::to_string(index));
}

Place Family::place_of(const ModelConfig& config, std::string_view parameter,
                       FileFormat format) const {
  const bool is_gguf = format == FileFormat::gguf;
  Place place;
  std::string_view rest = parameter;
  if (constexpr std::string_view blocks = "blocks."; rest.starts_with(blocks)) {
    rest.remove_prefix(blocks.size());
    const std::string_view number = rest.substr(0, rest.find('.'));
    rest.remove_prefix(number.size() + 1);
    place.name = is_gguf ? fmt::format("blk.{}.", number)
                 : rest.starts_with("multi_token")
                     ? std::string(multi_token_prefix)
                     : block_prefix(config, std::stoll(std::string(number)));
  }
  const std::string_view module = rest.substr(0, rest.rfind('.'));
  const auto rule = std::find_if(tensors.rbegin(), tensors.rend(), [&](const TensorRule& it) {
    return it.ours == rest || it.ours == module;
  });
  if (rule == tensors.rend()) fail("{} has no place for the parameter {}", names.folder, parameter);
  place.name.append(is_gguf ? rule->gguf : rule->folder).append(rest.substr(rule->ours.size()));
  if (const auto& transform = is_gguf ? rule->in_gguf : rule->in_folder)
    transform(config, place.arrangement);
  return place;
}

std::string Family::block_prefix(const ModelConfig& config, int64_t number) const {
  return config.extras.has_multi_token_head && number == config.layer_count
             ? fmt::format("{}{}.0.", multi_token_prefix, names.blocks)
             : fmt::format("{}{}.{}.", names.base_prefix, names.blocks, number);
}

std::string_view Family::bare(std::string_view name) const {
  for (const std::string_view prefix :
       whole ? whole->text_prefixes : std::vector<std::string_view>{}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name.substr(name.starts_with(names.base_prefix) ? names.base_prefix.size() : 0);
}

const Family* try_find_family(std::string_view model_type) {
  const auto found = std::ranges::find_if(all_families(), [&](const Family& it) {
    return it.names.folder == model_type || (it.whole && it.whole->folder == model_type);
  });
  return found != all_families().end() ? &*found : nullptr;
}

const Family& find_family(std::string_view model_type) {
  if (const Family* family = try_find_family(model_type)) return *family;
  std::vector<std::string_view> known;
  for (const Family& family : all_families()) {
    if (family.whole) known.push_back(family.whole->folder);
    known.push_back(family.names.folder);
  }
  fail("the model family {:?} is not implemented; these are: {}", model_type,
       fmt::join(known, ", "));
}

const Family& find_family(const GgufSettings& settings) {
  const Family* usual = nullptr;
  for (const Family& family : all_families()) {
    if (family.names.gguf != settings.architecture()) continue;
    if (family.claims == nullptr) {
      usual = &family;
    } else if (family.claims(settings)) {
      return family;
    }
  }
  return usual != nullptr ? *usual : find_family(settings.architecture());
}

ModelConfig family_config(std::string_view family) {
  const Family& found = find_family(family);
  ModelConfig config = found.defaults;
  config.family = found.names.folder;
  return config;
}

ModelConfig spelled_out(ModelConfig config) {
  config.key_value_head_count = config.key_value_heads();
  config.head_size = config.head_width();
  config.feed_forward_width = config.inner_width();
  config.multipliers.attention = config.attention_scale();
  return config;
}

}  // namespace ingot
