#include "model/family.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"

namespace ingot {
namespace {

/// Nothing if the rule is for another parameter, or only for the other format.
std::optional<Place> place_by(const TensorRule& rule, const Family& family,
                              const ModelConfig& config, std::string_view parameter,
                              FileFormat format) {
  const bool is_gguf = format == FileFormat::gguf;
  std::string_view rest = parameter;
  std::string_view number;
  if (constexpr std::string_view blocks = "blocks."; rest.starts_with(blocks)) {
    rest.remove_prefix(blocks.size());
    number = rest.substr(0, rest.find('.'));
    rest.remove_prefix(number.size() + 1);
  }
  const std::string_view name = is_gguf ? rule.gguf : rule.folder;
  if (name.empty() || (rule.ours != rest && rule.ours != rest.substr(0, rest.rfind('.'))))
    return std::nullopt;

  Place place;
  if (!number.empty()) {
    place.name = is_gguf ? fmt::format("blk.{}.", number)
                 : rest.starts_with("multi_token")
                     ? std::string(family.multi_token_prefix)
                     : family.block_prefix(config, std::stoll(std::string(number)));
  }
  place.name.append(name).append(rest.substr(rule.ours.size()));
  if (const auto& transform = is_gguf ? rule.in_gguf : rule.in_folder)
    transform(config, place.arrangement);
  return place;
}

}  // namespace

std::string Place::name_of(int64_t index) const {
  return std::string(name).replace(name.find('*'), 1, std::to_string(index));
}

Place Family::place_of(const ModelConfig& config, std::string_view parameter,
                       FileFormat format) const {
  for (const TensorRule& rule : tensors | std::views::reverse) {
    if (auto place = place_by(rule, *this, config, parameter, format)) return *std::move(place);
  }
  fail("{} has no place for the parameter {}", names.folder, parameter);
}

Place Family::place_in(const ModelConfig& config, std::string_view parameter, FileFormat format,
                       const std::function<bool(const std::string&)>& has) const {
  const auto is_there = [&](const Place& it) {
    return has(it.is_stack() ? it.name_of(0) : it.name);
  };
  Place usual = place_of(config, parameter, format);
  if (is_there(usual)) return usual;
  for (const TensorRule& rule : other_tensors) {
    auto place = place_by(rule, *this, config, parameter, format);
    if (place && is_there(*place)) return *std::move(place);
  }
  return usual;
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
  if (!names.class_prefix.empty() && name.starts_with(names.class_prefix))
    return name.substr(names.class_prefix.size());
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
  if (model_type == "whisper")
    fail("a Whisper model hears speech, so only `transcribe` and `serve` take it");
  std::vector<std::string_view> known;
  for (const Family& family : all_families()) {
    if (family.whole && std::ranges::count(known, family.whole->folder) == 0)
      known.push_back(family.whole->folder);
    known.push_back(family.names.folder);
  }
  fail("the model family {:?} is not implemented; these are: {}", model_type,
       fmt::join(known, ", "));
}

const Family& find_family(std::string_view model_type, std::string_view text_type) {
  const Family* text = try_find_family(text_type);
  const bool belongs = text != nullptr && text->whole && text->whole->folder == model_type;
  return belongs ? *text : find_family(model_type);
}

const Family& find_family(const GgufSettings& settings) {
  const Family* usual = nullptr;
  for (const Family& family : all_families()) {
    if (family.names.gguf.empty()) continue;
    if (family.names.gguf != settings.architecture() &&
        (family.names.gguf_with_experts.empty() ||
         family.names.gguf_with_experts != settings.architecture())) {
      continue;
    }
    if (family.claims == nullptr) {
      usual = &family;
    } else if (family.claims(settings)) {
      return family;
    }
  }
  const Family& family = usual != nullptr ? *usual : find_family(settings.architecture());
  if (family.names.gguf.empty())
    fail("a {} model is read from a folder, and not from a GGUF", family.names.folder);
  return family;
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
