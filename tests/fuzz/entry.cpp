// What libFuzzer calls. scripts/fuzz names the target in INGOT_FUZZ_TARGET.

#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "fuzz/targets.h"
#include "ingot/error.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size_bytes) {
  static const auto target = ingot::testing::fuzz_targets().at(std::getenv("INGOT_FUZZ_TARGET"));
  try {
    target({reinterpret_cast<const char*>(data), size_bytes});
  } catch (const ingot::Error& error) {
    std::cerr << error.what() << '\n';
  }
  return 0;
}
