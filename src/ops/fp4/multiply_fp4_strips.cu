// A stack of matrices in MXFP4 times a few rows each, with its biases and either gate. Strips of
// whole rows come through Hopper's copy engine in the order that they are stored in. Each warp has
// one step of the depth, whose inputs stay in its registers. Rows of bf16 come in groups, and
// `picks` has their bounds. Each row of f32 has a matrix for each of its `picks`, and is split into
// three of bf16 that add up to it.
// includes: finish_product
// targets: hopper
// variants: WEIGHT=mxfp4 ELEMENT=f32|bf16

#include "kernels/finish_product.h"
#include "ops/fp4/widening.cuh"
#include "ops/project/stack_tile.cuh"
#include "ops/shared/hopper.cuh"

using ingot::kernels::FusedShape;
using namespace ingot::fp4;
using namespace ingot::fp4::strips;

namespace {

constexpr uint thread_count = 32 * warp_count;
constexpr bool is_split = sizeof(ELEMENT) == 4;
constexpr uint term_count = is_split ? 3 : 1;
constexpr uint stage_packs = stage_bytes / 16;

/// A group's share of the work: strips in turn, with each strip of gates before what it gates.
struct Task {
  FusedShape shape;
  uint first_row;
  uint row_count;
  uint first_weight_row;  ///< Of its matrix.
  uint first_strip;
  uint end_strip;

  __device__ uint output_of(uint strip) const {
    return (shape.gated_offset != 0 ? strip / 2 : strip) * strip_rows;
  }
  __device__ uint weight_row_of(uint strip) const {
    return first_weight_row + output_of(strip) + strip % 2 * shape.gated_offset;
  }
  __device__ uint row_bytes() const { return shape.depth / block_length * block_bytes; }
};

/// For one thread.
__device__ void fetch(const Task& task, const WEIGHT* weights, uint strip, uint4* stage,
                      Barrier& filled) {
  if (strip >= task.end_strip) return;
  filled.arrive_announcing(strip_rows * task.row_bytes());
  start_long_copy(
      stage,
      reinterpret_cast<const uint8_t*>(weights) + task.weight_row_of(strip) * task.row_bytes(),
      strip_rows * task.row_bytes(), filled);
}

/// A lane's 64 inputs of one column of the right operand, or zeros.
struct Inputs {
  uint4 packs[8] = {};

  __device__ static uint column() { return threadIdx.x / 32 * step_length + lane() % 4 * 64; }

  __device__ void take(const uint4* first, bool exists) {
#pragma unroll
    for (uint i = 0; i < 8; ++i) packs[i] = exists ? first[i] : uint4{};
  }

  /// Times the weight of a norm, if there is one. Returns the warp's sum of squares.
  __device__ float split(const f32* row, const f32* norm_weight, uint depth, uint4* room) {
    using Eight = Vector<f32, 8>;
    const uint first = 8 * threadIdx.x;
    Eight rest = first < depth ? Eight::at(row + first) : Eight{};
    const bool has_norm = norm_weight != nullptr && first < depth;
    const Eight factors = has_norm ? Eight::at(norm_weight + first) : Eight{};
    float squares = 0;
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      squares += rest[i] * rest[i];
      if (has_norm) rest.values[i] *= factors[i];
    }
#pragma unroll
    for (uint term = 0; term < term_count; ++term) {
      Vector<bf16, 8> rounded;
#pragma unroll
      for (uint i = 0; i < 8; ++i) {
        narrow(rounded.values[i], rest[i]);
        rest.values[i] -= rounded[i];
      }
      rounded.put(reinterpret_cast<bf16*>(room + term * thread_count + threadIdx.x));
    }
    __syncwarp();
    take(room + lane() / 4 * thread_count + column() / 8, lane() / 4 < term_count);
    return sum_over_warp(squares);
  }
};

struct Partials {
  float sums[warp_count][input_rows][strip_rows];

  __device__ void put(const Task& task, const uint4* stage, const Inputs& inputs) {
    // Beyond the depth, any weights will do that are there.
    const uint start =
        lane() / 4 * task.row_bytes() +
        (Inputs::column() < task.shape.depth ? threadIdx.x / 32 * step_bytes + lane_bytes() : 0);
    const uint* words = reinterpret_cast<const uint*>(stage) + start / 4;
    const Blocks row(words, start % 4);
    const Blocks lower_row(words + 2 * task.row_bytes(), start % 4);
    float own[2][4] = {};
#pragma unroll
    for (uint pack = 0; pack < 8; ++pack)
      Left(row, lower_row, pack).multiply_add(own[pack % 2], inputs.packs[pack]);
#pragma unroll
    for (uint i = 0; i < 4; ++i)
      sums[threadIdx.x / 32][lane() % 4 * 2 + i % 2][lane() / 4 + i / 2 * 8] =
          own[0][i] + own[1][i];
  }

  __device__ float total(uint input, uint line) const {
    float result = 0;
#pragma unroll
    for (uint i = 0; i < warp_count * term_count; ++i)
      result += sums[i % warp_count][input + i / warp_count][line];
    return result * restoring;
  }
};

}  // namespace

/// A group takes `strip_count` strips, which is even. With `choices_per_row`, so many rows of `y`
/// share one of `x`. Unless `epsilon` is negative, that goes through an RMS norm.
extern "C" __global__ __launch_bounds__(384, 2) void multiply_fp4_strips(
    FusedShape shape, uint strip_count, uint clamps, uint choices_per_row, float epsilon,
    Input<i32> picks, Input<ELEMENT> x, Input<f32> norm_weight, Input<WEIGHT> weights,
    Input<f32> bias, Output<ELEMENT> y) {
  extern __shared__ uint4 stages[];
  __shared__ Partials partials[2];
  __shared__ float squares[warp_count];
  __shared__ float biases[max_strips][strip_rows];
  __shared__ Barrier filled[stage_count];
  __shared__ uint3 found;
  let_next_start();
  const uint all_strips = shape.output_count / strip_rows * (shape.gated_offset != 0 ? 2 : 1);
  const uint across = (all_strips + strip_count - 1) / strip_count;
  const uint number = group_index() / across;
  wait_for_earlier();
  const uint3 tile =
      is_split ? uint3{uint(picks.data[number]), number, number + 1}
               : find_stack_tile<input_rows>(picks.data, shape.group_count, number, found);
  if (tile.y >= tile.z) return;
  const uint first_strip = group_index() % across * strip_count;
  const Task task{shape,
                  tile.y,
                  min(tile.z - tile.y, input_rows),
                  tile.x * shape.output_count,
                  first_strip,
                  min(first_strip + strip_count, all_strips)};
  // The first warps have more to do.
  const bool fetches = threadIdx.x == thread_count - 1;
  const auto fetch_into = [&](uint stage, uint strip) {
    if (fetches) fetch(task, weights.data, strip, stages + stage * stage_packs, filled[stage]);
  };
#pragma unroll
  for (uint stage = 0; stage < stage_count; ++stage) {
    if (fetches) filled[stage].prepare(1);
  }
  publish_shared();
#pragma unroll
  for (uint stage = 0; stage < stage_count - 1; ++stage) fetch_into(stage, first_strip + stage);

  // A thread for each result of a strip finishes it, while the other warps are at the next.
  const uint input = threadIdx.x / strip_rows;
  const uint line = threadIdx.x % strip_rows;
  const bool has_bias = shape.has_bias && first_strip + input < task.end_strip;
  const float own_bias = has_bias ? bias.data[task.weight_row_of(first_strip + input) + line] : 0;
  Inputs inputs;
  if (is_split) {
    // Through the stage that is still free.
    const float own =
        inputs.split(reinterpret_cast<const f32*>(x.data) + number / choices_per_row * shape.depth,
                     epsilon >= 0 ? norm_weight.data : nullptr, shape.depth,
                     stages + (stage_count - 1) * stage_packs);
    if (lane() == 0) squares[threadIdx.x / 32] = own;
  } else {
    const ELEMENT* first =
        x.data + size_t{task.first_row + lane() / 4} * shape.depth + Inputs::column();
    inputs.take(reinterpret_cast<const uint4*>(first),
                lane() / 4 < task.row_count && Inputs::column() < shape.depth);
  }

  if (input < max_strips) biases[input][line] = own_bias;
  publish_shared();
  __syncthreads();
  fetch_into(stage_count - 1, first_strip + stage_count - 1);

  float factor = 1;
  float gate = 0;
  if (is_split && epsilon >= 0) {
    const float total = sum_over_warp(lane() < warp_count ? squares[lane()] : 0);
    factor = rsqrtf(total / static_cast<float>(shape.depth) + epsilon);
  }
  Cursor at;
  for (uint strip = first_strip; strip < task.end_strip; ++strip, at.advance(stage_count)) {
    filled[at.stage].wait(at.round);
    partials[strip % 2].put(task, stages + at.stage * stage_packs, inputs);
    __syncthreads();
    fetch_into(at.stage, strip + stage_count);
    if (input >= task.row_count) continue;

    const float value =
        partials[strip % 2].total(input, line) * factor + biases[strip - first_strip][line];
    if (shape.gated_offset != 0 && strip % 2 == 0) {
      gate = value;
      continue;
    }
    narrow(y.data[size_t{task.first_row + input} * shape.y_stride + task.output_of(strip) + line],
           shape.scale * (shape.gated_offset != 0 ? gated(gate, value, clamps) : value));
  }
}
