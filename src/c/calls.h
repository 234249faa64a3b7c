#pragma once

#include <exception>

#include "core/error.h"
#include "ingot/device.h"

// What the functions of the C interface have in common.

struct ingot_device {  // NOLINT(readability-identifier-naming): C's name.
  ingot::Device device;
};

namespace ingot {

void set_last_error(const char* message);

/// No exception may cross into C.
template <typename Work>
int guarded(const Work& work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    set_last_error(error.what());
    return 1;
  }
}

template <typename Value>
const Value& require(const Value* pointer, const char* role) {
  if (pointer == nullptr) fail("{} is NULL", role);
  return *pointer;
}

}  // namespace ingot
