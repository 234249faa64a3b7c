#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/program.h"

namespace ingot::grammar {

constexpr size_t max_gbnf_bytes = 4 << 20;
constexpr int max_nesting = 64;
constexpr int32_t max_repetitions = 100'000;
constexpr int32_t max_room = 1'000'000'000;

/// The first rule is root.
std::vector<Rule> parse_gbnf(std::string_view text);

/// The GBNF that matches only `text`.
std::string literal_gbnf(std::string_view text);

}  // namespace ingot::grammar
