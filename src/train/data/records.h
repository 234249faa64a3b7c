#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace ingot {

/// Calls `use(text, place)` for each record of JSON Lines or of a JSON array. The text is not yet
/// known to be valid JSON. The place is "NAME:LINE", where the record starts.
void for_each_record(std::string_view contents, const std::string& name,
                     const std::function<void(std::string_view, const std::string&)>& use);

}  // namespace ingot
