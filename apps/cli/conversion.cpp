#include "conversion.h"

#include "command.h"

namespace ingot::cli {

Flag type_flag(std::optional<TypeMix>& target, std::string help) {
  std::vector<std::pair<std::string, TypeMix>> choices;
  choices.reserve(type_mixes.size());
  for (const TypeMix& mix : type_mixes) choices.emplace_back(mix.name, mix);
  return choice_flag<TypeMix>("--type", target, choices, std::move(help));
}

ModelSource open_config(const std::string& name) {
  if (!is_file(name) || name.ends_with(".gguf")) return open_source(name);
  return {name, [name](const std::string& file) {
            return file == "config.json" ? std::optional<Path>(name) : std::nullopt;
          }};
}

}  // namespace ingot::cli
