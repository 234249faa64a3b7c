#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <string>
#include <string_view>

// Names and replies come from files and models, and must not be able to drive a terminal.

namespace ingot {

/// With every control character but a newline or a tab spelled as JSON would, such as \u001b.
std::string without_controls(std::string_view text);

/// That if `stream` is a terminal, and else `text` as it is.
std::string fit_for(std::FILE* stream, std::string_view text);

/// Writes to stderr. Work goes on if that fails.
void print_note(std::string_view text);

/// For input that is used only in part, or that looks damaged.
template <typename... Arguments>
void warn(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_note("warning: " + fmt::format(format, std::forward<Arguments>(arguments)...) + "\n");
}

}  // namespace ingot
