#pragma once

// The instructions behind CUDA's side of block_matrices.slang.

__device__ inline uint4 load_four_matrices(const uint4* row) {
  uint4 words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row))));
  return words;
}

#define INGOT_MULTIPLY_ADD(name)                                                                 \
  __device__ inline float4 multiply_add_##name(float4 sums, uint4 a, unsigned b0, unsigned b1) { \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." #name "." #name                                 \
        ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                             \
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                                 \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));                             \
    return sums;                                                                                 \
  }
INGOT_MULTIPLY_ADD(bf16)
INGOT_MULTIPLY_ADD(f16)
#undef INGOT_MULTIPLY_ADD
