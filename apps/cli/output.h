#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "core/terminal.h"
#include "formats/file.h"

namespace ingot::cli {

using Json = nlohmann::ordered_json;

/// Both write to stdout at once, and throw if that fails. A terminal gets no control character.
void print_text(std::string_view text);
void print_json(const Json& json);

/// Throws if `path` is a file of another `kind` than those that `start` so.
void require_replaceable(const Path& path, std::string_view start, std::string_view kind);

}  // namespace ingot::cli
