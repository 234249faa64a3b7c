#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "formats/file.h"

// Files whose text has to be unpacked: gzip's, and Parquet, whose rows become JSON Lines.

namespace ingot {

constexpr uint64_t max_unpacked_bytes = uint64_t{16} << 30;

/// In lower case, and the one before any ".gz".
std::string inner_extension(const Path& path);
bool names_packed_file(const Path& path);

/// Takes a piece of text, and returns whether to go on.
using UsePiece = std::function<bool(std::string_view)>;

void for_each_unpacked_piece(const Path& path, const UsePiece& use);

/// Of any file. One that is packed may end soon after `wanted_bytes`.
std::string read_unpacked(const Path& path, size_t wanted_bytes = SIZE_MAX);

}  // namespace ingot
