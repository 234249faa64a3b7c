#pragma once

#include <string_view>

#include "formats/file.h"

namespace ingot {

/// The hub's ETag is a large file's SHA-256, and a small one's id in Git. An ETag of another form,
/// as a mirror may give, matches anything.
bool matches_etag(const Path& path, std::string_view etag);

/// As 64 hexadecimal digits.
std::string sha256(Bytes bytes);

}  // namespace ingot
