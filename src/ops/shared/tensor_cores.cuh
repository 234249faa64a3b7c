#pragma once

// What hand-written CUDA kernels share: the parameter types of buffers.slang, the grid, Philox, and
// warp-wide matrix instructions.

#include <cstdint>

using uint = uint32_t;
using f32 = float;
using i32 = int32_t;

// In a 16 x 8 accumulator, a lane has [0] and [1] in row lane / 4 from column 2 * (lane % 4), and
// [2] and [3] eight rows down. A 16 x 16 left operand is two of those side by side, packed in
// pairs.
#define INGOT_ELEMENT(name)                                                                       \
  struct name {                                                                                   \
    uint16_t bits;                                                                                \
    __device__ static uint pack(float low, float high) { return pack_##name##_pair(low, high); }  \
    __device__ static void multiply_add(float (&sums)[4], const uint (&a)[4], uint b0, uint b1) { \
      const float4 all = multiply_add_##name({sums[0], sums[1], sums[2], sums[3]},                \
                                             {a[0], a[1], a[2], a[3]}, b0, b1);                   \
      sums[0] = all.x, sums[1] = all.y, sums[2] = all.z, sums[3] = all.w;                         \
    }                                                                                             \
  }
INGOT_ELEMENT(bf16);
INGOT_ELEMENT(f16);
#undef INGOT_ELEMENT

/// E4M3.
struct fp8 {
  uint8_t bits;
};

__device__ inline float widen(f32 value) { return value; }
__device__ inline float widen(bf16 value) { return __uint_as_float(uint{value.bits} << 16); }
__device__ inline float widen(f16 value) { return widen_f16(value.bits); }

__device__ inline void narrow(f32& place, float value) { place = value; }
template <typename Element>
__device__ void narrow(Element& place, float value) {
  place.bits = static_cast<uint16_t>(Element::pack(value, 0));
}

/// Neighbours that one instruction reads or writes.
template <typename Element, uint Count>
struct alignas(sizeof(Element) * Count < 16 ? sizeof(Element) * Count : 16) Vector {
  Element values[Count];

  __device__ static Vector at(const Element* first) {
    return *reinterpret_cast<const Vector*>(first);
  }
  __device__ void put(Element* first) const { *reinterpret_cast<Vector*>(first) = *this; }
  __device__ float operator[](uint i) const { return widen(values[i]); }
};

template <typename Element>
struct Input {
  const Element* data;
};

template <typename Element>
struct Output {
  Element* data;
};

constexpr uint whole_warp = ~0U;

__device__ inline uint group_index() { return blockIdx.y * gridDim.x + blockIdx.x; }
__device__ inline uint lane() { return threadIdx.x % 32; }

__device__ inline float sum_over_warp(float value) {
#pragma unroll
  for (uint step = 16; step > 0; step /= 2) value += __shfl_xor_sync(whole_warp, value, step);
  return value;
}

/// Over the four lanes that share a row of an accumulator.
__device__ inline float sum_over_row(float value) {
  value += __shfl_xor_sync(whole_warp, value, 1);
  return value + __shfl_xor_sync(whole_warp, value, 2);
}
__device__ inline float largest_in_row(float value) {
  value = fmaxf(value, __shfl_xor_sync(whole_warp, value, 1));
  return fmaxf(value, __shfl_xor_sync(whole_warp, value, 2));
}

__device__ inline uint word_of(uint4 pack, uint index) {
  return index == 0 ? pack.x : index == 1 ? pack.y : index == 2 ? pack.z : pack.w;
}

__device__ inline uint shared_address(const void* pointer) {
  return static_cast<uint>(__cvta_generic_to_shared(pointer));
}

/// Four 8 x 8 matrices; each lane points to one of their 32 rows.
template <bool Transposed>
__device__ void load_matrices(uint (&registers)[4], const void* row) {
  if (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
                 : "r"(shared_address(row)));
  }
}

/// Starts copying to shared memory, or zeroing it where the source does not exist.
template <int Bytes>
__device__ void start_copy(void* destination, const void* source, bool exists) {
  if (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(destination)),
                 "l"(source), "r"(exists ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(destination)),
                 "l"(source), "n"(Bytes), "r"(exists ? Bytes : 0));
  }
}

/// Waits for the copies of the whole block.
__device__ inline void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

/// Waits until the block has no more than `Pending` batches of copies to go.
template <int Pending>
__device__ void finish_earlier_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  __syncthreads();
}

/// Makes a batch of the copies that were started since the last.
__device__ inline void close_copies() { asm volatile("cp.async.commit_group;"); }

/// As RandomBits in random.slang.
struct RandomBits {
  uint2 seed;
  uint draw;
  uint stream;

  /// Bit i says that dropout keeps element i of a pack.
  __device__ uint kept_bits(uint inner, uint outer, uint threshold) const {
    uint4 counter{inner, outer, stream, draw};
    uint2 key = seed;
#pragma unroll
    for (int round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * counter.x;
      const uint64_t second = uint64_t{0xCD9E8D57} * counter.z;
      counter = {uint(second >> 32) ^ counter.y ^ key.x, uint(second),
                 uint(first >> 32) ^ counter.w ^ key.y, uint(first)};
      key = {key.x + 0x9E3779B9, key.y + 0xBB67AE85};
    }
    const uint words[4] = {counter.x, counter.y, counter.z, counter.w};
    uint bits = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (words[i] << 16 >= threshold << 16) bits |= 1U << (2 * i);
      if (words[i] >= threshold << 16) bits |= 2U << (2 * i);
    }
    return bits;
  }
};
