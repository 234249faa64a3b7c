// A stack of matrices in MXFP4 times tiles of rows, with its biases and either gate. The weights go
// through shared memory as they are stored, and each lane widens two whole blocks of a row at a
// time. The tensor cores take the depth in any order, so long as the inputs have the same.
// includes: finish_product
// targets: cuda cuda90
// variants: WEIGHT=mxfp4 ELEMENT=bf16 ROWS=16|32

#include "kernels/constants/clamped.h"
#include "kernels/finish_product.h"
#include "ops/project/fp4_stages.h"
#include "ops/project/stack_tile.cuh"

using ingot::kernels::FusedShape;
using namespace ingot::fp4;

struct mxfp4;

namespace {

constexpr uint thread_count = weight_rows;
constexpr uint tile_count = ROWS / 8;
constexpr uint block_length = 32;
constexpr uint block_bytes = 17;
constexpr uint step_length = 8 * block_length;
constexpr uint step_bytes = 8 * block_bytes;
// A step starts at any even byte.
constexpr uint copied_packs = 10;

// Weights are widened to this power of two less than they are, as a whole block's factor would not
// fit bf16 otherwise.
constexpr uint headroom = 64;
constexpr float restoring = 0x1p64F;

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

  /// Of one of the eight halves.
  __device__ uint output_of(uint half) const {
    return first_output + (shape.gated_offset != 0 ? half / 2 : half) * half_rows;
  }
  /// Halves beyond the last repeat it.
  __device__ uint weight_row_of(uint half) const {
    return first_weight_row + min(output_of(half), shape.output_count - half_rows) +
           half % 2 * shape.gated_offset;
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
      starts_[i] = (task.weight_row_of(line / half_rows) + line % half_rows) * task.row_bytes() +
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
    for (uint row = threadIdx.x / 32; row < task_.row_count; row += thread_count / 32) {
      start_copy<16>(&stage.inputs[row][lane() + lane() / 8], x_ + row * task_.shape.depth + column,
                     column < task_.shape.depth);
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

/// A lane's two blocks of one row, which start `shift` bytes into the words.
struct Blocks {
  static constexpr uint word_count = 9;
  uint words[word_count];
  uint shift;

  /// Has this byte and the next at the bottom of its halves, below anything.
  __device__ uint two_bytes(uint index) const {
    uint spread;
    asm("prmt.b32 %0, %1, %2, %3;"
        : "=r"(spread)
        : "r"(words[index / 4]), "r"(words[min(index / 4 + 1, word_count - 1)]),
          "r"((index % 4 + shift) * 0x0101 + 0x0100));
    return spread;
  }

  /// A pair of bf16, for `widened`.
  __device__ uint factors(uint block) const {
    return min((two_bytes(block * block_bytes) & 0xFF) + 126 - headroom, 255U) * 0x00800080;
  }
};

/// The low or the high nibbles of two bytes. With its sign at the top and its other bits at the end
/// of the exponent and the start of the fraction, a nibble is 2^-126 of its value in bf16.
__device__ uint widened(uint bytes, uint is_high, uint factors) {
  const uint nibbles = bytes & 0x000F000F << 4 * is_high;
  uint weights;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;"
      : "=r"(weights)
      : "r"(nibbles * (0x1040 >> 4 * is_high) & 0x81C081C0), "r"(factors), "r"(0x80008000));
  return weights;
}

using Sums = float[2][tile_count][4];

/// The lane's four rows of weights all start `offset` bytes into their stages.
__device__ void multiply(Sums& sums, const Stage& stage, uint offset, uint row_count) {
  const uint start = offset + lane() % 4 * 2 * block_bytes;
  Blocks rows[4];
#pragma unroll
  for (uint row = 0; row < 4; ++row) {
    const uint4* packs = stage.weights[threadIdx.x / 32 * 2 * half_rows + 8 * row + lane() / 4];
    rows[row].shift = start % 4;
#pragma unroll
    for (uint i = 0; i < Blocks::word_count; ++i)
      rows[row].words[i] = reinterpret_cast<const uint*>(packs)[start / 4 + i];
  }

  // Eight bytes of a block at a time: their low nibbles meet one pack, and their high ones another.
#pragma unroll
  for (uint part = 0; part < 4; ++part) {
    const uint block = part / 2;
    uint left[2][4][4];
#pragma unroll
    for (uint row = 0; row < 4; ++row) {
      const uint factors = rows[row].factors(block);
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        const uint bytes = rows[row].two_bytes(block * block_bytes + 1 + part % 2 * 8 + 2 * i);
        left[row / 2][i][row % 2] = widened(bytes, 0, factors);
        left[row / 2][i][row % 2 + 2] = widened(bytes, 1, factors);
      }
    }
#pragma unroll
    for (uint tile = 0; tile < tile_count; ++tile) {
      if (tile > 0 && 8 * tile >= row_count) break;
      const uint4* packs =
          &stage.inputs[8 * tile + lane() / 4][9 * (lane() % 4) + 4 * block + part % 2];
      const uint4 low = packs[0];
      const uint4 high = packs[2];
#pragma unroll
      for (uint i = 0; i < 8; ++i) {
        ELEMENT::multiply_add(sums[i % 2][tile], left[i % 2][i / 2], word_of(low, i / 2),
                              word_of(high, i / 2));
      }
    }
  }
}

__device__ float gated(float gate, float up, bool clamps) {
  constexpr float limit = ingot::slang::clamped::clamp_limit;
  if (clamps) {
    gate = fminf(gate, limit);
    up = fminf(fmaxf(up, -limit), limit) + 1;
  }
  const float steepness = clamps ? ingot::slang::clamped::gate_steepness : 1;
  return gate * up / (1 + expf(fminf(-steepness * gate, 80)));
}

__device__ void finish(const Task& task, const Sums& sums, const f32* bias, bool clamps,
                       ELEMENT* y) {
  const FusedShape& shape = task.shape;
  const uint first_half = threadIdx.x / 32 * 2;
#pragma unroll
  for (uint i = 0; i < 4 * tile_count; ++i) {
    const uint row = i / 4 * 8 + lane() % 4 * 2 + i % 2;
    const uint line = lane() / 4 + i / 2 % 2 * 8;
    if (row >= task.row_count) continue;
    const auto product = [&](uint half) {
      return sums[half][i / 4][i % 4] * restoring +
             (shape.has_bias ? bias[task.weight_row_of(first_half + half) + line] : 0);
    };
    const auto put = [&](uint half, float value) {
      const uint output = task.output_of(first_half + half) + line;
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

extern "C" __global__ __launch_bounds__(128,
                                        3) void multiply_fp4(FusedShape shape, uint clamps,
                                                             Input<i32> bounds, Input<ELEMENT> x,
                                                             Input<WEIGHT> weights, Input<f32> bias,
                                                             Output<ELEMENT> y) {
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
    multiply(sums, stages[step % stage_count],
             (lane() / 4 * task.row_bytes() + step * step_bytes) % 16, task.row_count);
  }
  finish(task, sums, bias.data, clamps, y.data);
}
