#pragma once

#include <string>

#include "formats/json.h"

namespace ingot {

/// Whether adapter_config.json adapts the module with this name in transformers, by PEFT's rules.
bool is_peft_target(const JsonValue& json, const std::string& module);

/// The member of a rank_pattern or an alpha_pattern that names the module, or an absent value.
JsonValue value_by_pattern(const JsonValue& patterns, const std::string& module);

/// The same for a parameter that it adapts on its own.
bool is_peft_parameter(const JsonValue& json, const std::string& parameter);

}  // namespace ingot
