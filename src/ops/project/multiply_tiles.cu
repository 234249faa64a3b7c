// Weights of 16 or 8 bits times a tile of rows, on Hopper. The weights are the tensor cores' tall
// operand, so that few rows waste little. One warp has the copy engine stream both through shared
// memory, the weights from before the kernel ahead has finished, and two groups of warps multiply.
// The groups of a cluster share the depth, and add up their sums in each other's shared memory.
// includes: finish_product
// targets: hopper
// variants: WEIGHT=bf16 ELEMENT=bf16 ROWS=16|32|64|128
// variants: WEIGHT=f16 ELEMENT=f16 ROWS=16|32|64|128
// variants: WEIGHT=fp8 ELEMENT=bf16|f16 ROWS=16|32|64|128

#include "kernels/finish_product.h"
#include "ops/project/stack_tile.cuh"
#include "ops/project/tiles.h"
#include "ops/shared/hopper.cuh"

using ingot::kernels::FusedShape;
using namespace ingot::tiles;

namespace {

constexpr uint multiplier_count = 2 * warp_group_threads;

struct Stage {
  uint8_t weights[2][half_rows * step_bytes];
  uint8_t rows[ROWS * step_bytes];
};

/// A group's share of the work.
struct Task {
  uint first_row;
  uint row_count;
  uint first_output;
  uint weight_rows[2];  ///< The first of each half.
  uint first_step;
  uint step_count;
};

struct Shared {
  Barrier filled[max_stages];
  Barrier emptied[max_stages];
  uint3 found;

  __device__ Stage* stages() {
    return reinterpret_cast<Stage*>(reinterpret_cast<uint8_t*>(this) + header_bytes);
  }
  /// They take the place of the stages.
  __device__ float* sums() { return reinterpret_cast<float*>(stages()); }
};

/// A task that does not exist has no rows.
__device__ Task find_task(FusedShape shape, const i32* bounds, Shared& shared) {
  const uint width = shape.gated_offset != 0 ? half_rows : 2 * half_rows;
  const uint across = (shape.output_count + width - 1) / width;
  const uint down = (shape.row_count + ROWS - 1) / ROWS;
  const uint number = group_index() / shape.split_count;
  uint3 found{0, number % down * ROWS, number / down < across ? shape.row_count : 0};
  uint first_output = number / down * width;
  if (shape.group_count != 0) {
    found = find_stack_tile<ROWS>(bounds, shape.group_count, number / across, shared.found);
    first_output = number % across * width;
  }
  const uint all_steps = (shape.depth * sizeof(WEIGHT) + step_bytes - 1) / step_bytes;
  const uint split = group_index() % shape.split_count;
  const uint first_step = all_steps * split / shape.split_count;
  const uint weight_row = found.x * shape.output_count + first_output;
  return {found.y,
          found.y < found.z ? min(found.z - found.y, ROWS) : 0,
          first_output,
          {weight_row, weight_row + (shape.gated_offset != 0 ? shape.gated_offset : half_rows)},
          first_step,
          all_steps * (split + 1) / shape.split_count - first_step};
}

/// For one thread. The first stages' weights are on their way before the rows are there.
__device__ void fetch(Task task, Shared& shared, uint stage_count, bool is_read_once,
                      const Tiles<WEIGHT>& weights, const Tiles<WEIGHT>& x) {
  const uint64_t weight_policy = cache_policy(is_read_once);
  const uint64_t row_policy = cache_policy(false);
  const auto byte_of = [&](uint step) { return (task.first_step + step) * step_bytes; };
  const auto fetch_weights = [&](uint step, uint stage) {
    shared.filled[stage].arrive_announcing(sizeof(Stage));
#pragma unroll
    for (uint half = 0; half < 2; ++half) {
      weights.start_copy(shared.stages()[stage].weights[half], byte_of(step),
                         task.weight_rows[half], shared.filled[stage], weight_policy);
    }
  };

  x.prefetch_description();
  for (uint step = 0; step < min(stage_count, task.step_count); ++step) fetch_weights(step, step);
  wait_for_earlier();
  Cursor at;
  for (uint step = 0; step < task.step_count; ++step, at.advance(stage_count)) {
    if (at.round > 0) {
      shared.emptied[at.stage].wait(at.round - 1);
      fetch_weights(step, at.stage);
    }
    x.start_copy(shared.stages()[at.stage].rows, byte_of(step), task.first_row,
                 shared.filled[at.stage], row_policy);
  }
}

/// Leaves the sums in shared memory, a row for each input.
__device__ void multiply(Task task, Shared& shared, uint stage_count) {
  const uint half = threadIdx.x / warp_group_threads;
  float sums[ROWS / 8][4] = {};
  Cursor at;
  for (uint step = 0; step < task.step_count; ++step, at.advance(stage_count)) {
    shared.filled[at.stage].wait(at.round);
    const uint left = describe_operand(shared.stages()[at.stage].weights[half]);
    const uint right = describe_operand(shared.stages()[at.stage].rows);
    start_batch(sums, [&] {
#pragma unroll
      for (uint pack = 0; pack < step_bytes / 16; pack += 2)
        start_product<WEIGHT, 1>(sums, left + pack, right + pack);
    });
    finish_products(sums);
    if (lane() == 0) shared.emptied[at.stage].arrive();
  }

  asm volatile("bar.sync 1, %0;" ::"n"(multiplier_count) : "memory");
  float* own = shared.sums() + lane() % 4 * 2 * sum_stride + threadIdx.x / 32 * 16 + lane() / 4;
#pragma unroll
  for (uint i = 0; i < ROWS / 2; ++i)
    own[(i / 4 * 8 + i % 2) * sum_stride + i / 2 % 2 * 8] = sums[i / 4][i % 4];
}

using Quad = Vector<f32, 4>;

__device__ Quad total_at(const float* place, uint split_count) {
  if (split_count == 1) return Quad::at(place);
  Quad total{};
#pragma unroll 4
  for (uint split = 0; split < split_count; ++split) {
    const Quad share = Quad::at(static_cast<float*>(__cluster_map_shared_rank(place, split)));
#pragma unroll
    for (uint i = 0; i < 4; ++i) total.values[i] += share[i];
  }
  return total;
}

/// A thread takes four outputs of some of the rows, which the cluster's groups share out.
__device__ void finish(FusedShape shape, Task task, const float* sums, const f32* row_scales,
                       const f32* weight_scales, const f32* bias, ELEMENT* y) {
  const bool is_gated = shape.gated_offset != 0;
  const uint quad_count = (is_gated ? half_rows : 2 * half_rows) / 4;
  const uint column = threadIdx.x % quad_count * 4;
  if (task.first_output + column >= shape.output_count) return;
  Quad biases[2] = {};
  Quad scales[2] = {};
#pragma unroll
  for (uint half = 0; half < 2; ++half) {
    if (half == 1 && !is_gated) break;
    if (shape.has_bias) biases[half] = Quad::at(bias + task.weight_rows[half] + column);
    if (sizeof(WEIGHT) == 1)
      scales[half] = Quad::at(weight_scales + task.weight_rows[half] + column);
  }

  constexpr uint batch = 4;
  const uint group_rows = multiplier_count / quad_count;
  const uint step = shape.split_count * group_rows;
  const auto place_of = [&](uint row) {
    return y + size_t{task.first_row + row} * shape.y_stride + task.first_output + column;
  };
  for (uint first = group_index() % shape.split_count * group_rows + threadIdx.x / quad_count;
       first < task.row_count; first += batch * step) {
    Vector<ELEMENT, 4> results[batch] = {};
    float factors[batch] = {};
#pragma unroll
    for (uint i = 0, row = first; i < batch; ++i, row += step) {
      if (row >= task.row_count) break;
      if (shape.accumulates) results[i] = Vector<ELEMENT, 4>::at(place_of(row));
      if (sizeof(WEIGHT) == 1) factors[i] = row_scales[task.first_row + row];
    }
#pragma unroll
    for (uint i = 0, row = first; i < batch; ++i, row += step) {
      if (row >= task.row_count) break;
      const float* own = sums + row * sum_stride + column;
      const Quad totals[2] = {total_at(own, shape.split_count),
                              is_gated ? total_at(own + half_rows, shape.split_count) : Quad{}};
#pragma unroll
      for (uint j = 0; j < 4; ++j) {
        const auto product = [&](uint half) {
          const float factor = sizeof(WEIGHT) == 1 ? factors[i] * scales[half][j] : 1;
          return totals[half][j] * factor + biases[half][j];
        };
        float value = product(0);
        if (is_gated) value *= product(1) / (1 + expf(fminf(-value, 80)));
        narrow(results[i].values[j], results[i][j] + shape.scale * value);
      }
      results[i].put(place_of(row));
    }
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(288, 2) void multiply_tiles(
    const __grid_constant__ Tiles<WEIGHT> weights, const __grid_constant__ Tiles<WEIGHT> x,
    FusedShape shape, uint stage_count, Input<i32> bounds, Input<f32> row_scales,
    Input<f32> weight_scales, Input<f32> bias, Output<ELEMENT> y) {
  extern __shared__ __align__(header_bytes) uint4 room[];
  Shared& shared = *reinterpret_cast<Shared*>(room);
  let_next_start();
  if (threadIdx.x == multiplier_count) {
    weights.prefetch_description();
    for (uint stage = 0; stage < stage_count; ++stage) {
      shared.filled[stage].prepare(1);
      shared.emptied[stage].prepare(multiplier_count / 32);
    }
    publish_shared();
  }
  __syncthreads();
  const Task task = find_task(shape, bounds.data, shared);
  if (task.row_count == 0) return;

  if (threadIdx.x < multiplier_count) {
    multiply(task, shared, stage_count);
  } else if (lane() == 0) {
    const bool is_read_once = shape.row_count <= ROWS || (shape.group_count != 0 && ROWS < 128);
    fetch(task, shared, stage_count, is_read_once, weights, x);
  }
  __syncwarp();
  wait_for_earlier();
  shape.split_count > 1 ? sync_cluster() : __syncthreads();
  if (threadIdx.x < multiplier_count)
    finish(shape, task, shared.sums(), row_scales.data, weight_scales.data, bias.data, y.data);
  // Others may still be reading these sums.
  __syncwarp();
  if (shape.split_count > 1) sync_cluster();
}
