#pragma once

#include <string>

#include "formats/json.h"

namespace ingot {

/// Whether adapter_config.json adapts the module with this name in transformers, by PEFT's rules.
bool is_peft_target(const JsonValue& json, const std::string& module);

}  // namespace ingot
