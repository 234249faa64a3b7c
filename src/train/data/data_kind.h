#pragma once

#include <cstdint>

#include "formats/file.h"
#include "ingot/examples.h"

namespace ingot {

enum class DataKind : uint8_t { text, examples, token_files };

/// What every command takes a path for. JSON that the user names is always examples, as is a table
/// with `columns`. Another table, or a file that was only `found` in a folder, is examples if its
/// first record is one.
DataKind kind_of_data(const Path& path, const Columns& columns, bool found = false);

}  // namespace ingot
