#pragma once

// MXFP4 as the left operand of bf16 products. A lane widens two whole blocks of each of its two
// rows. The tensor cores take the depth in any order, so long as the inputs have the same.

#include "kernels/constants/clamped.h"
#include "ops/fp4/stages.h"
#include "ops/shared/tensor_cores.cuh"

struct mxfp4;

namespace ingot::fp4 {

// Weights are widened to this power of two less than they are, or a block's factor would not fit
// bf16. Sums are `restoring` times too small.
constexpr uint headroom = 64;
constexpr float restoring = 0x1p64F;

/// Where a lane's blocks start within a step.
__device__ inline uint lane_bytes() { return lane() % 4 * 2 * block_bytes; }

/// A lane's two blocks of one row.
class Blocks {
 public:
  /// They start `shift` bytes, 0 or 2, into this word.
  __device__ Blocks(const uint* first, uint shift) : shift_(shift) {
#pragma unroll
    for (uint i = 0; i < word_count; ++i) words_[i] = first[i];
  }

  /// The weights of the low or the high nibbles of a block's bytes `2 * pair` and the next. With
  /// its sign at the top, and its other bits at the end of the exponent and the start of the
  /// fraction, a nibble is 2^-126 of its value in bf16.
  __device__ uint widened(uint block, uint pair, uint is_high) const {
    const uint exponent = two_bytes(block * block_bytes) & 0xFF;
    const uint factors = min(exponent + 126 - headroom, 255U) * 0x00800080;
    const uint nibbles = two_bytes(block * block_bytes + 1 + 2 * pair) & 0x000F000F << 4 * is_high;
    uint weights;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;"
        : "=r"(weights)
        : "r"(nibbles * (0x1040 >> 4 * is_high) & 0x81C081C0), "r"(factors), "r"(0x80008000));
    return weights;
  }

 private:
  static constexpr uint word_count = 9;

  /// Has this byte and the next at the bottom of its halves, below anything.
  __device__ uint two_bytes(uint index) const {
    uint spread;
    asm("prmt.b32 %0, %1, %2, %3;"
        : "=r"(spread)
        : "r"(words_[index / 4]), "r"(words_[min(index / 4 + 1, word_count - 1)]),
          "r"((index % 4 + shift_) * 0x0101 + 0x0100));
    return spread;
  }

  uint words_[word_count];
  uint shift_;
};

/// The weights of a strip that meet one of a lane's eight packs of inputs.
class Left {
 public:
  __device__ Left(const Blocks& row, const Blocks& lower_row, uint pack) {
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      words_[i / 4][i % 4] =
          (i % 2 == 0 ? row : lower_row).widened(pack / 4, pack % 2 * 4 + i / 2, pack / 2 % 2);
    }
  }

  __device__ void multiply_add(float (&sums)[4], uint4 inputs) const {
    bf16::multiply_add(sums, words_[0], inputs.x, inputs.y);
    bf16::multiply_add(sums, words_[1], inputs.z, inputs.w);
  }

 private:
  uint words_[2][4];
};

__device__ inline float gated(float gate, float up, bool clamps) {
  constexpr float limit = slang::clamped::clamp_limit;
  if (clamps) {
    gate = fminf(gate, limit);
    up = fminf(fmaxf(up, -limit), limit) + 1;
  }
  const float steepness = clamps ? slang::clamped::gate_steepness : 1;
  return gate * up / (1 + expf(fminf(-steepness * gate, 80)));
}

}  // namespace ingot::fp4
