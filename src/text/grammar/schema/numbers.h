#pragma once

#include <string>

#include "text/grammar/language.h"
#include "text/jinja/value.h"

// Numbers written without an exponent. Each language judges only texts that are such numbers, with
// no minus before a zero, and of no more than `max_number_length` characters.

namespace ingot::grammar {

constexpr int64_t max_number_length = 32;

/// The shortest that reads back as the same number.
std::string decimal_text(const jinja::Value& number);

/// With a `side` of 1, the numbers from `bound` up; with -1, those from it down.
Language numbers_from(const jinja::Value& bound, int side, Budget& budget);

/// Exactly, in decimal. This one judges texts of any length.
Language multiples_of(const jinja::Value& divisor, Budget& budget);

}  // namespace ingot::grammar
