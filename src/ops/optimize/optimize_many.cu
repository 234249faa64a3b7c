// The gradient's norm and AdamW for many tensors at once. Most of a model's are small, and alone
// would take less time than their launch. Other devices bind too few buffers for this.

#include "kernels/constants/step_control.h"
#include "ops/shared/tensor_cores.cuh"
#include "ops/shared/tensor_table.h"

using ingot::kernels::TensorTable;

namespace {

using namespace ingot::slang::step_control;

/// A group's share of one entry, in quads.
struct Chunk {
  uint entry = 0;
  uint first;
  uint end;

  __device__ explicit Chunk(const TensorTable& table) {
    while (entry + 1 < table.count && group_index() >= table.group_ends[entry]) ++entry;
    const uint number = group_index() - (entry == 0 ? 0 : table.group_ends[entry - 1]);
    first = number * (TensorTable::chunk_length / 4);
    end = min(first + TensorTable::chunk_length / 4, table.sizes[entry] / 4);
  }

  __device__ float4* array(const TensorTable& table, uint which) const {
    return reinterpret_cast<float4*>(table.arrays[entry][which]);
  }
};

}  // namespace

/// An entry's arrays are a gradient, and its chunks' results.
extern "C" __global__ __launch_bounds__(256) void sum_squares_of_many(TensorTable table) {
  const Chunk chunk(table);
  const float4* gradients = chunk.array(table, 0);
  float sum = 0;
#pragma unroll 8
  for (uint i = chunk.first + threadIdx.x; i < chunk.end; i += 256) {
    const float4 quad = gradients[i];
    sum += quad.x * quad.x + quad.y * quad.y + quad.z * quad.z + quad.w * quad.w;
  }
  for (uint mask = 1; mask < 32; mask *= 2) sum += __shfl_xor_sync(whole_warp, sum, mask);
  __shared__ float warp_sums[8];
  if (lane() == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x != 0 || chunk.first >= chunk.end) return;
  for (uint warp = 1; warp < 8; ++warp) sum += warp_sums[warp];
  table.arrays[chunk.entry][1][chunk.first / (TensorTable::chunk_length / 4)] = sum;
}

/// An entry's arrays are the gradient, means, variances and weights. Its setting is the decay.
extern "C" __global__ __launch_bounds__(256) void adamw_update_many(
    TensorTable table, float mean_rate, float variance_rate, float epsilon, Input<f32> control) {
  const float factor = control.data[gradient_factor];
  if (factor == 0) return;
  const float rate = control.data[learning_rate];
  const float mean_scale = 1 / control.data[mean_correction];
  const float variance_scale = 1 / control.data[variance_correction];
  const Chunk chunk(table);
  const float decay = table.settings[chunk.entry];
  const auto update = [&](float gradient, float& mean, float& variance, float& weight) {
    gradient *= factor;
    mean += mean_rate * (gradient - mean);
    variance += variance_rate * (gradient * gradient - variance);
    weight -=
        rate * (decay * weight + mean * mean_scale / (sqrtf(variance * variance_scale) + epsilon));
  };
  for (uint i = chunk.first + threadIdx.x; i < chunk.end; i += 256) {
    const float4 gradient = chunk.array(table, 0)[i];
    float4 mean = chunk.array(table, 1)[i];
    float4 variance = chunk.array(table, 2)[i];
    float4 weight = chunk.array(table, 3)[i];
    update(gradient.x, mean.x, variance.x, weight.x);
    update(gradient.y, mean.y, variance.y, weight.y);
    update(gradient.z, mean.z, variance.z, weight.z);
    update(gradient.w, mean.w, variance.w, weight.w);
    chunk.array(table, 1)[i] = mean;
    chunk.array(table, 2)[i] = variance;
    chunk.array(table, 3)[i] = weight;
  }
}
