#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace ingot::cli {

using Json = nlohmann::ordered_json;

/// Both write to stdout at once, and throw if that fails.
void print_text(std::string_view text);
void print_json(const Json& json);

}  // namespace ingot::cli
