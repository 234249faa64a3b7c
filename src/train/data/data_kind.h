#pragma once

#include <cstdint>

#include "formats/file.h"

namespace ingot {

enum class DataKind : uint8_t { text, examples, token_files };

/// What every command takes a path for. JSON that the user names is always examples. A table, or
/// a file that was only `found` in a folder, is examples if its first record is one.
DataKind kind_of_data(const Path& path, bool found = false);

}  // namespace ingot
