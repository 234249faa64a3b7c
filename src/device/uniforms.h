#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/launch.h"

namespace ingot {

/// Where a binding starts for an API that binds only at aligned offsets. The kernel is told how
/// many elements further on its tensor begins.
constexpr size_t aligned_start(const Binding& binding) {
  return binding.offset_bytes / binding_alignment * binding_alignment;
}

/// Lays a launch's values, and the first element of each buffer, out in a uniform block.
void pack_uniforms(const Launch& launch, uint16_t KernelParameter::* offset,
                   std::span<std::byte> block);

}  // namespace ingot
