#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "formats/file.h"

// Text as editors save it. Its plain form is UTF-8 without a byte order mark, with lines that end
// in "\n" alone. Bytes that are not UTF-16 pass unchecked.

namespace ingot {

constexpr size_t max_text_file_bytes = size_t{100} << 20;

/// Whether the bytes start with UTF-16's byte order mark.
bool is_utf16(std::string_view bytes);
bool is_plain_text(std::string_view bytes);

/// Gives the plain form a megabyte at a time. `name` is for errors.
void for_each_plain_piece(std::string_view bytes, const std::string& name,
                          const std::function<void(std::string_view)>& use);
std::string to_plain_text(std::string_view bytes, const std::string& name);

/// The plain form of a model's or a dataset's description, of up to `max_text_file_bytes`.
std::string read_text_file(const Path& path);

}  // namespace ingot
