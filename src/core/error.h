#pragma once

#include <fmt/base.h>

#include <cstddef>
#include <string>

#include "ingot/error.h"

namespace ingot {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);

/// Throws an Error with a formatted message.
template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(format, fmt::make_format_args(arguments...));
}

/// For example "7.6 GiB".
std::string format_bytes(size_t size_bytes);

}  // namespace ingot
