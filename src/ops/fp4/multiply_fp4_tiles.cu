// A stack of matrices in MXFP4 times tiles of rows, with its biases and either gate. Both go
// through shared memory as they are stored, a step of the depth at a time.
// includes: finish_product
// targets: cuda80 cuda90
// variants: WEIGHT=mxfp4 ELEMENT=bf16 ROWS=16|32

#include "kernels/finish_product.h"
#include "ops/fp4/widening.cuh"
#include "ops/project/stack_tile.cuh"

using ingot::kernels::FusedShape;
using namespace ingot::fp4;
using namespace ingot::fp4::tiles;

namespace {

constexpr uint thread_count = weight_rows;
constexpr uint tile_count = ROWS / 8;
// A step starts at any even byte.
constexpr uint copied_packs = 10;

struct Stage {
  uint4 weights[weight_rows][weight_stride];
  uint4 inputs[ROWS][input_stride];  ///< With a gap after each lane's eight packs.
};

/// A group's share of the work.
struct Task {
  FusedShape shape;
  uint first_row;
  uint row_count;
  uint first_output;
  uint first_weight_row;  ///< Of its matrix.

  /// Of one of the eight strips.
  __device__ uint output_of(uint strip) const {
    return first_output + (shape.gated_offset != 0 ? strip / 2 : strip) * strip_rows;
  }
  /// Strips beyond the last repeat it.
  __device__ uint weight_row_of(uint strip) const {
    return first_weight_row + min(output_of(strip), shape.output_count - strip_rows) +
           strip % 2 * shape.gated_offset;
  }
  __device__ uint row_bytes() const { return shape.depth / block_length * block_bytes; }
};

/// What a thread brings in. Beyond the depth, that is the next row's weights and zeros for inputs.
class Fetcher {
 public:
  __device__ Fetcher(const Task& task, const WEIGHT* weights, const ELEMENT* x)
      : task_(task),
        weights_(reinterpret_cast<const uint8_t*>(weights)),
        x_(x + size_t{task.first_row} * task.shape.depth),
        end_((task.shape.gated_offset + task.shape.group_count * task.shape.output_count) *
             task.row_bytes()) {
#pragma unroll
    for (uint i = 0; i < copied_packs; ++i) {
      const uint line = line_of(i);
      starts_[i] = (task.weight_row_of(line / strip_rows) + line % strip_rows) * task.row_bytes() +
                   16 * pack_of(i);
    }
  }

  __device__ void start(Stage& stage, uint step) const {
#pragma unroll
    for (uint i = 0; i < copied_packs; ++i) {
      const uint byte = (starts_[i] + step * step_bytes) & ~15U;
      start_copy<16>(&stage.weights[line_of(i)][pack_of(i)], weights_ + byte, byte < end_);
    }
    const uint column = step * step_length + 8 * lane();
#pragma unroll
    for (uint i = 0; i < ROWS / 4; ++i) {
      const uint row = 4 * i + threadIdx.x / 32;
      start_copy<16>(&stage.inputs[row][lane() + lane() / 8], x_ + row * task_.shape.depth + column,
                     row < task_.row_count && column < task_.shape.depth);
    }
  }

 private:
  __device__ static uint line_of(uint i) { return (i * thread_count + threadIdx.x) / copied_packs; }
  __device__ static uint pack_of(uint i) { return (i * thread_count + threadIdx.x) % copied_packs; }

  const Task& task_;
  const uint8_t* weights_;
  const ELEMENT* x_;
  uint end_;
  uint starts_[copied_packs];
};

using Sums = float[2][tile_count][4];

__device__ void multiply(Sums& sums, const Task& task, const Stage& stage, uint step) {
  // A lane's four rows are eight apart, and so start equally far into their packs.
  const uint row_start = lane() / 4 * task.row_bytes();
  const uint first_word = ((row_start + step * step_bytes) % 16 + lane_bytes()) / 4;
  const auto blocks_of = [&](uint row) {
    const uint4* packs = stage.weights[threadIdx.x / 32 * 2 * strip_rows + 8 * row + lane() / 4];
    return Blocks(reinterpret_cast<const uint*>(packs) + first_word,
                  (row_start + lane_bytes()) % 4);
  };
  const Blocks rows[4] = {blocks_of(0), blocks_of(1), blocks_of(2), blocks_of(3)};
#pragma unroll
  for (uint pack = 0; pack < 8; ++pack) {
    const Left strips[2] = {{rows[0], rows[1], pack}, {rows[2], rows[3], pack}};
#pragma unroll
    for (uint tile = 0; tile < tile_count; ++tile) {
      const uint4 inputs = stage.inputs[8 * tile + lane() / 4][9 * (lane() % 4) + pack];
      strips[0].multiply_add(sums[0][tile], inputs);
      strips[1].multiply_add(sums[1][tile], inputs);
    }
  }
}

__device__ void finish(const Task& task, const Sums& sums, const f32* bias, bool clamps,
                       ELEMENT* y) {
  const FusedShape& shape = task.shape;
  const uint first_strip = threadIdx.x / 32 * 2;
#pragma unroll
  for (uint i = 0; i < 4 * tile_count; ++i) {
    const uint row = i / 4 * 8 + lane() % 4 * 2 + i % 2;
    const uint line = lane() / 4 + i / 2 % 2 * 8;
    if (row >= task.row_count) continue;
    const auto product = [&](uint strip) {
      return sums[strip][i / 4][i % 4] * restoring +
             (shape.has_bias ? bias[task.weight_row_of(first_strip + strip) + line] : 0);
    };
    const auto put = [&](uint strip, float value) {
      const uint output = task.output_of(first_strip + strip) + line;
      if (output < shape.output_count)
        narrow(y[size_t{task.first_row + row} * shape.y_stride + output], value);
    };
    if (shape.gated_offset != 0) {
      put(0, gated(product(0), product(1), clamps));
    } else {
      put(0, product(0));
      put(1, product(1));
    }
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(128, 2) void multiply_fp4_tiles(
    FusedShape shape, uint clamps, Input<i32> bounds, Input<ELEMENT> x, Input<WEIGHT> weights,
    Input<f32> bias, Output<ELEMENT> y) {
  extern __shared__ uint4 room[];
  __shared__ uint3 found;
  Stage* stages = reinterpret_cast<Stage*>(room);
  let_next_start();
  const uint width = shape.gated_offset != 0 ? weight_rows / 2 : weight_rows;
  const uint across = (shape.output_count + width - 1) / width;
  const uint3 tile =
      find_stack_tile<ROWS>(bounds.data, shape.group_count, group_index() / across, found);
  if (tile.y >= tile.z) return;
  const Task task{shape, tile.y, min(tile.z - tile.y, ROWS), group_index() % across * width,
                  tile.x * shape.output_count};

  const Fetcher fetcher(task, weights.data, x.data);
  const uint step_count = (shape.depth + step_length - 1) / step_length;
  Sums sums = {};
  fetcher.start(stages[0], 0);
  for (uint step = 0; step < step_count; ++step) {
    finish_copies();
    if (step + 1 < step_count) fetcher.start(stages[(step + 1) % stage_count], step + 1);
    multiply(sums, task, stages[step % stage_count], step);
  }
  finish(task, sums, bias.data, clamps, y.data);
}
