#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ingot/dtype.h"

namespace ingot {

struct KernelParameter {
  std::optional<DType> dtype;  ///< Set for a buffer.
  /// Where a value, or the index of a buffer's first element, sits in each target's uniform block.
  uint16_t spirv_offset = 0;
  uint16_t wgsl_offset = 0;
};

#ifdef __EMSCRIPTEN__
/// A browser runs only WGSL. With nothing pointing to the other code, the build leaves it out.
struct NativeCode {
  constexpr NativeCode(std::string_view /*code*/) {}
};
#else
using NativeCode = std::string_view;
#endif

/// One variant of a GPU kernel, as the build embeds it. Code is empty for targets that lack it.
struct Kernel {
  std::string_view entry_point;
  std::span<const KernelParameter> parameters;
  std::span<const int> constants;  ///< The variant's integer settings, in the source's order.
  uint32_t thread_count = 0;
  NativeCode spirv;
  std::string_view wgsl;
  NativeCode cuda;
  int least_cuda_capability = 0;
};

}  // namespace ingot
