#include "device/uniforms.h"

#include <algorithm>
#include <cstring>

namespace ingot {

void pack_uniforms(const Launch& launch, uint16_t KernelParameter::* offset,
                   std::span<std::byte> block) {
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto& [kind, value, binding] = launch.arguments[i];
    std::byte* place = block.data() + launch.kernel->parameters[i].*offset;
    if (kind == Argument::Kind::value) {
      std::ranges::copy(value, place);
    } else {
      // Kernels take quantized blocks as bytes.
      const size_t unit = is_quantized(binding.dtype) ? 1 : size_of(binding.dtype);
      const auto first_element =
          static_cast<uint32_t>((binding.offset_bytes - aligned_start(binding)) / unit);
      std::memcpy(place, &first_element, sizeof first_element);
    }
  }
}

}  // namespace ingot
