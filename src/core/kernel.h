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

/// One variant of a GPU kernel, as the build embeds it. Code is empty for targets that lack it.
struct Kernel {
  std::string_view entry_point;
  std::span<const KernelParameter> parameters;
  std::span<const int> constants;  ///< The variant's integer settings, in the source's order.
  uint32_t thread_count = 0;
  std::string_view spirv;
  std::string_view wgsl;
  std::string_view cuda;
};

}  // namespace ingot
