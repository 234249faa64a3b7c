#pragma once

#include "core/even_blocks.h"
#include "core/grid_blocks.h"
#include "core/level_blocks.h"

namespace ingot::blocks {

template <class Block, class... Others, typename Visitor>
decltype(auto) visit_among(DType dtype, const Visitor& visitor) {
  static_assert(sizeof(Block) == size_of(Block::dtype));
  if constexpr (sizeof...(Others) > 0) {
    if (dtype != Block::dtype) return visit_among<Others...>(dtype, visitor);
  }
  return visitor(static_cast<const Block*>(nullptr));
}

/// Calls `visitor` with a null pointer to the block of a quantized type.
template <typename Visitor>
decltype(auto) visit(DType dtype, const Visitor& visitor) {
  return visit_among<Q80, Q40, Q41, Q50, Q51, Q2K, Q3K, Q4K, Q5K, Q6K, TQ10, TQ20, IQ4NL, IQ4XS,
                     MXFP4, NVFP4, IQ1S, IQ1M, IQ2XXS, IQ2XS, IQ2S, IQ3XXS, IQ3S>(dtype, visitor);
}

/// The values of `count` weights, which are whole blocks. Those of an even size lie at an even
/// address.
void unpack(DType dtype, const std::byte* source, float* destination, size_t count);

}  // namespace ingot::blocks
