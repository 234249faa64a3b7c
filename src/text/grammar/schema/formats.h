#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::grammar {

struct Format {
  std::string pattern;
  int64_t max_length = INT64_MAX;
};

/// Of a string's `format`, if it is known. The pattern may leave out valid texts that validators
/// commonly refuse, such as leap seconds, so what fails it need not be invalid.
std::optional<Format> find_format(std::string_view name);

}  // namespace ingot::grammar
