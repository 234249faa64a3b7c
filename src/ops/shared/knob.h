#pragma once
#include <cstdint>
#include <cstdlib>
namespace ingot {
inline int64_t knob(const char* name, int64_t usual) {
  const char* v = std::getenv(name);
  return v ? std::atoll(v) : usual;
}
}  // namespace ingot
