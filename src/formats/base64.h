#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/file.h"

namespace ingot {

std::string to_base64(Bytes bytes);
/// Nothing if the text is not base64. It may have white space, and lack its padding.
std::optional<std::string> from_base64(std::string_view text);
/// The bytes of "data:TYPE;base64,TEXT", or nothing for any other text.
std::optional<std::string> from_data_url(std::string_view url);

}  // namespace ingot
