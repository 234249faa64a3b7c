#include "model/peft/targets.h"

#include <algorithm>

#include "text/pattern.h"

namespace ingot {
namespace {

bool matches_whole(const std::string& expression, std::string_view text) {
  bool found = false;
  Pattern("^(?:" + expression + ")$").scan(text, [&](std::string_view, bool matches) {
    found |= matches;
  });
  return found;
}

/// A text is a regular expression, and a list holds the ends of names.
bool names(const JsonValue& choice, const std::string& module) {
  if (choice.is_text()) return matches_whole(choice.text(), module);
  return std::ranges::any_of(choice.items(), [&](const JsonValue& it) {
    return ("." + module).ends_with("." + it.text());
  });
}

bool is_in_chosen_layer(const JsonValue& json, const std::string& module) {
  const auto as_list = [](const JsonValue& it) {
    return it.is_list() || !it.present() ? it.items() : std::vector{it};
  };
  const std::vector<JsonValue> layers = as_list(json["layers_to_transform"]);
  std::vector<std::string> stacks;
  for (const JsonValue& it : as_list(json["layers_pattern"])) {
    if (!it.text().empty()) stacks.push_back(it.text());
  }
  if (stacks.empty()) stacks = {"[^.]*"};
  return layers.empty() || std::ranges::any_of(layers, [&](const JsonValue& layer) {
           const std::string number = std::to_string(layer.integer(0, INT32_MAX));
           return module.find("." + number + ".") != std::string::npos &&
                  std::ranges::any_of(stacks, [&](const std::string& stack) {
                    return matches_whole(".*\\." + stack + "\\." + number + "\\..*", module);
                  });
         });
}

}  // namespace

JsonValue value_by_pattern(const JsonValue& patterns, const std::string& module) {
  for (const auto& [expression, value] : patterns.members()) {
    if (matches_whole("(.*\\.)?(" + expression + ")", module)) return value;
  }
  return {};
}

bool is_peft_parameter(const JsonValue& json, const std::string& parameter) {
  return names(json["target_parameters"], parameter);
}

bool is_peft_target(const JsonValue& json, const std::string& module) {
  const JsonValue targets = json["target_modules"];
  const bool is_in_layer = is_in_chosen_layer(json, module);
  if (names(json["exclude_modules"], module)) return false;
  if (targets.is_text()) return targets.text() == "all-linear" || names(targets, module);
  const auto is_whole_name = [&](const JsonValue& it) { return it.text() == module; };
  return std::ranges::any_of(targets.items(), is_whole_name) ||
         (is_in_layer && (!targets.present() || names(targets, module)));
}

}  // namespace ingot
