#pragma once

// What the tensor cores' kernels need of slots.slang. They compute in f16, on heads that are padded
// with zeros to HEAD_SIZE, from a cache of BITS. Queries and results are words, whose type is a
// parameter, as it matters only at a kernel's two ends.

#include "kernels/cache_attention.h"
#include "kernels/constants/slots.h"
#include "ops/cache/page_tiles.h"
#include "ops/shared/tensor_cores.cuh"

using ingot::kernels::CacheShape;
using ingot::kernels::ScoreRule;
using ingot::page_tiles::RowType;

constexpr uint page_length = ingot::slang::slots::page_length;

/// Below any score, and still a number once it is scaled.
constexpr float no_score = -1e30F;

__device__ inline uint first_visible(ScoreRule rule, uint position) {
  return rule.window != 0 ? max(position + 1, rule.window) - rule.window : 0;
}

/// The product that gives the capped score once it is scaled.
__device__ inline float capped(ScoreRule rule, float product) {
  const float limit = rule.cap / rule.scale;
  return limit - 2 * limit / (expf(fminf(product * (2 / limit), 80)) + 1);
}

/// The keys or the values of one head.
class HeadInSlots {
 public:
  __device__ HeadInSlots(CacheShape shape, Input<i32> cache, uint head)
      : words_(cache.data + head * (shape.head_size / 8) * (BITS / 4)),
        scales_(cache.data + 2 * shape.key_head_count * (shape.head_size / 4) + head),
        slot_words_(shape.slot_words) {}

  __device__ const i32* address(uint slot, uint pack) const {
    return words_ + pack * (BITS / 4) + size_t{slot} * slot_words_;
  }

  /// As it is stored. Bytes fill the first two words, and their scale the third.
  __device__ uint4 load(uint slot, uint pack, bool exists) const {
    if (!exists) return {};
    if (BITS == 16) return __ldcg(reinterpret_cast<const uint4*>(address(slot, pack)));
    const uint2 bytes = *reinterpret_cast<const uint2*>(address(slot, pack));
    return {bytes.x, bytes.y, uint(scales_[slot * slot_words_])};
  }

 private:
  const i32* words_;
  const i32* scales_;
  uint slot_words_;
};

__device__ inline uint4 halves_of(CacheShape shape, uint4 stored) {
  if (BITS == 16) return stored;
  const float scale =
      __uint_as_float(stored.z) * (shape.is_fp8 ? ingot::slang::slots::fp8_over_f16 : 1);
  uint pairs[4];
#pragma unroll
  for (uint i = 0; i < 4; ++i) {
    const uint word = i < 2 ? stored.x : stored.y;
    if (shape.is_fp8) {
      const uint high = __byte_perm(word, 0, i % 2 == 0 ? 0x1404 : 0x3424);
      pairs[i] = (high & 0x80008000) | (high >> 1 & 0x3F803F80);
    } else {
      // A byte below 0x64 is the f16 that is 1,024 more.
      const uint raised = __byte_perm(word, 0x64646464, i % 2 == 0 ? 0x4140 : 0x4342);
      asm("sub.f16x2 %0, %1, %2;" : "=r"(pairs[i]) : "r"(raised), "r"(0x64806480));
    }
    asm("mul.f16x2 %0, %0, %1;" : "+r"(pairs[i]) : "r"(f16::pack(scale, scale)));
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

template <typename Element>
__device__ uint4 halves_of(Vector<Element, 8> pack) {
  return {f16::pack(pack[0], pack[1]), f16::pack(pack[2], pack[3]), f16::pack(pack[4], pack[5]),
          f16::pack(pack[6], pack[7])};
}

/// Calls `use` with a value of that type.
template <typename Use>
__device__ void with_row_type(RowType type, Use use) {
  if (type == RowType::f32) return use(f32{});
  type == RowType::bf16 ? use(bf16{}) : use(f16{});
}

__device__ inline void store_pair(f32* place, float low, float high) {
  *reinterpret_cast<float2*>(place) = {low, high};
}
template <typename Element>
__device__ void store_pair(Element* place, float low, float high) {
  *reinterpret_cast<uint*>(place) = Element::pack(low, high);
}
