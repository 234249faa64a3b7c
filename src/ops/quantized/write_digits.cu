// Writes rows as digits.h describes, times the weight of a norm. A warp takes one block of one row,
// and also leaves the sum of its squares in `squares`, which is [row, block].
// targets: cuda80 cuda90
// variants: ELEMENT=f32|bf16|f16

#include "ops/quantized/digits.cuh"

extern "C" __global__ __launch_bounds__(128) void write_digits(
    uint row_count, uint block_count, uint tile_count, uint has_norm, Input<ELEMENT> x,
    Input<f32> norm_weight, Output<i32> words, Output<f32> squares) {
  constexpr uint digit_count = digit_count_of<ELEMENT>;
  let_next_start();
  const uint number = group_index() * 4 + threadIdx.x / 32;
  const uint row = number / block_count;
  const uint block = number % block_count;
  const uint first = block * digits::block_length + 8 * lane();
  float values[8];
#pragma unroll
  for (uint i = 0; i < 8; ++i) values[i] = has_norm ? norm_weight.data[first + i] : 1;
  wait_for_earlier();
  if (row >= row_count) return;

  float square_sum = 0;
  float largest = 0;
#pragma unroll
  for (uint i = 0; i < 8; ++i) {
    const float value = widen(x.data[row * block_count * digits::block_length + first + i]);
    square_sum += value * value;
    values[i] *= value;
    // As whole numbers, so that a NaN is the largest and reaches the scale.
    largest =
        __uint_as_float(max(__float_as_uint(largest), __float_as_uint(values[i]) & INT32_MAX));
  }
  largest = __uint_as_float(__reduce_max_sync(whole_warp, __float_as_uint(largest)));
  square_sum = sum_over_warp(square_sum);
  if (lane() == 0) squares.data[number] = square_sum;

  constexpr float top = 127 << (8 * digit_count - 8);
  float scale = largest * (1 / top);
  const float inverse = largest > 1e-30F ? __frcp_rn(scale) : 0;
  int rest[8];
#pragma unroll
  for (uint i = 0; i < 8; ++i) rest[i] = __float2int_rn(values[i] * inverse);

  const uint rows_per_pass = tile_count * digits::tile_columns / digit_count;
#pragma unroll
  for (uint digit = 0; digit < digit_count; ++digit, scale *= 256) {
    const uint column = row % rows_per_pass * digit_count + digit;
    const uint tile =
        (row / rows_per_pass * block_count + block) * tile_count + column / digits::tile_columns;
    uint4* packs = reinterpret_cast<uint4*>(words.data) + tile * digits::tile_packs;
    uint4* own = packs + 4 * (column % digits::tile_columns);
    int sum = 0;
#pragma unroll
    for (uint half = 0; half < 2; ++half) {
      uint word = 0;
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        const int low = static_cast<int8_t>(rest[4 * half + i]);
        rest[4 * half + i] = (rest[4 * half + i] - low) >> 8;
        word |= uint(low & 0xFF) << (8 * i);
        sum += low;
      }
      reinterpret_cast<uint*>(own + lane() / 8 * 32 + lane() % 2 * 2 + half)[lane() / 2 % 4] = word;
    }
    sum += __shfl_xor_sync(whole_warp, sum, 1);
    sum += __shfl_xor_sync(whole_warp, sum, 2);
    const uint group = lane() / 4;
    if (lane() % 4 < 2) {
      const float share = static_cast<float>(lane() % 4 == 0 ? sum & ~63 : sum & 63);
      narrow(reinterpret_cast<f16*>(own + 128 + group / 2)[2 * (lane() % 4) + group % 2], share);
    } else if (lane() % 4 == 2) {
      reinterpret_cast<float*>(packs + 128 + 4 * group +
                               column % digits::tile_columns / 2)[2 + column % 2] = scale;
    }
  }
}
