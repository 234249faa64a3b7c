#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ingot::testing {

/// Gives bytes to one parser, and uses what it makes. It may throw an Error, and nothing else.
using FuzzTarget = void (*)(std::string_view input);

const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace ingot::testing
