#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>

namespace ingot {

/// What the library throws. The message names the cause and is fit to show to a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device lacks the memory for a tensor or a captured graph. It stays usable.
class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(message) {}
  /// Not every device says how much is free.
  OutOfMemory(const std::string& device_name, std::optional<size_t> free_bytes,
              size_t needed_bytes);
};

}  // namespace ingot
