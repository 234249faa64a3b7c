// Makes rows ready for a product: through an RMS norm, or as fp8 with a scale for each, or both. A
// group takes a row, which is whole packs, and reads it twice.
// targets: cuda80 cuda90
// variants: ELEMENT=bf16 RESULT=bf16
// variants: ELEMENT=f16 RESULT=f16
// targets: cuda89 cuda90
// variants: ELEMENT=bf16|f16 RESULT=fp8

#include "kernels/constants/slots.h"
#include "ops/shared/tensor_cores.cuh"

namespace {

constexpr uint warp_count = 16;

template <typename Result>
__device__ void store_pack(Result* place, const float (&values)[8]) {
  if constexpr (sizeof(Result) == 2) {
    *reinterpret_cast<uint4*>(place) = {
        Result::pack(values[0], values[1]), Result::pack(values[2], values[3]),
        Result::pack(values[4], values[5]), Result::pack(values[6], values[7])};
  } else {
    Vector<uint16_t, 4> pairs;
#pragma unroll
    for (uint i = 0; i < 4; ++i) pairs.values[i] = pack_fp8_pair(values[2 * i], values[2 * i + 1]);
    pairs.put(reinterpret_cast<uint16_t*>(place));
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(512) void stage_rows(uint row_count, uint width,
                                                             uint has_norm, float epsilon,
                                                             Input<ELEMENT> x,
                                                             Input<f32> norm_weight,
                                                             Output<RESULT> y, Output<f32> scales) {
  __shared__ float squares[warp_count];
  __shared__ uint peaks[warp_count];
  let_next_start();
  if (group_index() >= row_count) return;
  const uint start = group_index() * width;
  const uint step = 8 * blockDim.x;
  for (uint column = 8 * threadIdx.x; has_norm && column < width; column += step)
    prefetch_address(norm_weight.data + column);
  wait_for_earlier();

  float square_sum = 0;
  const auto load = [&](float (&values)[8], uint column) {
    const auto pack = Vector<ELEMENT, 8>::at(x.data + start + column);
    const auto weights =
        has_norm ? Vector<f32, 8>::at(norm_weight.data + column) : Vector<f32, 8>{};
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      square_sum += pack[i] * pack[i];
      values[i] = has_norm ? pack[i] * weights[i] : pack[i];
    }
  };
  // As a whole number, so that a NaN is the largest and reaches the scale.
  uint peak = 0;
#pragma unroll 4
  for (uint column = 8 * threadIdx.x; column < width; column += step) {
    float values[8];
    load(values, column);
#pragma unroll
    for (const float value : values) peak = max(peak, __float_as_uint(value) & INT32_MAX);
  }
  squares[threadIdx.x / 32] = sum_over_warp(square_sum);
  peaks[threadIdx.x / 32] = __reduce_max_sync(whole_warp, peak);
  __syncthreads();
  const float mean = sum_over_warp(lane() < warp_count ? squares[lane()] : 0) / float(width);
  float factor = has_norm ? rsqrtf(mean + epsilon) : 1;
  if (sizeof(RESULT) == 1) {
    const float scale = __uint_as_float(__reduce_max_sync(whole_warp, peaks[lane() % warp_count])) /
                        ingot::slang::slots::largest_fp8;
    if (threadIdx.x == 0) scales.data[group_index()] = scale * factor;
    factor = scale > 1e-30F ? 1 / scale : 0;
  }
#pragma unroll 4
  for (uint column = 8 * threadIdx.x; column < width; column += step) {
    float values[8];
    load(values, column);
#pragma unroll
    for (float& value : values) value *= factor;
    store_pack(y.data + start + column, values);
  }
}
