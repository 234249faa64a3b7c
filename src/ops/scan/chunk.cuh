#pragma once

// The delta rule a chunk of tokens at a time, as products of matrices. Within a chunk, D[i, j] is
// the decay from token j to token i, g that from its start, d that to its end, b the strength, and
// c the correction. Each of those vectors scales rows, and * multiplies elements.
//
//   T = (1 + c b (D * K K^T, below the diagonal))^-1        P = D * Q K^T
//   U = T b (V - c g K S)        output = g Q S + P U        S' = g[last] S + K^T d U
//
// Going back, with G for the gradient of S:
//
//   E = T^T (P^T upstream + d K G')        G = g[last] G' + Q^T g upstream - c K^T g b E

#include "kernels/scan.h"
#include "ops/scan/chunk_sizes.h"
#include "ops/shared/warp_sums.cuh"

using ingot::kernels::DeltaHeads;
using namespace ingot::chunks;

using Keys = Tile<length, key_width>;
using Square = Tile<length, length>;

/// One chunk of one head of one sequence, and where the tensors hold it.
struct Chunk {
  DeltaHeads heads;
  uint time;
  uint line;
  uint index;

  __device__ uint chunk_count() const { return (time + length - 1) / length; }
  __device__ uint token_count() const { return min(time - index * length, length); }
  __device__ uint head() const { return line % heads.head_count; }
  __device__ size_t first_row() const {
    return size_t{line / heads.head_count} * time + index * length;
  }
  __device__ size_t number() const { return size_t{line} * chunk_count() + index; }

  __device__ uint key_stride() const { return heads.key_head_count * heads.key_size; }
  __device__ size_t first_key() const {
    return first_row() * key_stride() +
           head() / (heads.head_count / heads.key_head_count) * heads.key_size;
  }
  __device__ uint value_stride() const { return heads.head_count * heads.value_size; }
  __device__ size_t first_value() const {
    return first_row() * value_stride() + head() * heads.value_size;
  }
  __device__ size_t gates_of(uint token) const {
    return 2 * ((first_row() + token) * heads.head_count + head());
  }

  /// T and P.
  __device__ size_t square(uint which) const { return (2 * number() + which) * length * length; }
  __device__ uint strip_count() const { return (heads.value_size + strip_width - 1) / strip_width; }
  /// What the walks save has a row for each column of values: forward, and then back.
  __device__ size_t saved_row(bool is_back, uint column) const {
    return (2 * number() + is_back) * strip_count() * strip_width + column;
  }

  __device__ void start(Keys& tile, const bf16* all) const {
    tile.start(all + first_key(), key_stride(), token_count(), heads.key_size);
  }
  template <uint Width>
  __device__ void start(Tile<length, Width>& tile, const bf16* all, uint column) const {
    tile.start(all + first_value() + column, value_stride(), token_count(),
               heads.value_size - column);
  }
  __device__ void start(Factors& own, const float* all) const {
    if (threadIdx.x >= sizeof(Factors) / 16) return;
    start_copy<16>(
        reinterpret_cast<uint4*>(&own) + threadIdx.x,
        reinterpret_cast<const uint4*>(all) + number() * (sizeof(Factors) / 16) + threadIdx.x,
        true);
  }
};

/// D.
__device__ inline float decay_between(const Factors& factors, uint later, uint earlier) {
  const bool reaches = earlier <= later && factors.examples[earlier] == factors.examples[later];
  return reaches ? __expf(factors.log_decays[later] - factors.log_decays[earlier]) : 0;
}

template <typename Shared, uint SizeBytes>
__device__ Shared& shared_as() {
  static_assert(sizeof(Shared) <= SizeBytes);
  extern __shared__ uint4 room[];
  return *reinterpret_cast<Shared*>(room);
}
