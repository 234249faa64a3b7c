// Blocks of 256 weights times the rows that write_digits has left, on the integer tensor cores,
// with a norm's factor, a bias, SwiGLU's gate and the residual. A group takes strips of weights in
// turn. Its warps share out the blocks of a strip's two halves, and each streams its own through
// shared memory without a pause, from before the kernel ahead has finished.
// targets: cuda80 cuda90
// variants: WEIGHT=q3_k|q4_k|q5_k|q6_k|iq4_xs ELEMENT=f32 TILES=1|2|3 SLICES=4|8
// variants: WEIGHT=q3_k|q4_k|q5_k|q6_k|iq4_xs ELEMENT=bf16|f16 TILES=4 SLICES=4|8

#include "ops/quantized/lowered_blocks.cuh"
#include "ops/quantized/signed_blocks.cuh"

namespace {

constexpr uint stage_count = WEIGHT::stage_count;
constexpr uint stage_packs = digits::weight_rows * WEIGHT::row_packs;
constexpr uint warp_count = 2 * SLICES;
constexpr uint digit_count = digit_count_of<ELEMENT>;
constexpr uint column_count = TILES * digits::tile_columns;
constexpr uint rows_per_pass = column_count / digit_count;

/// A strip has two halves of outputs, or one of gates and one of the rows that they gate.
struct Strips {
  uint output_count;
  uint gated_offset;
  uint first;
  uint step;

  __device__ uint width() const { return (gated_offset != 0 ? 1 : 2) * digits::weight_rows; }
  __device__ bool has(uint strip) const { return strip * width() < output_count; }

  __device__ uint first_row(uint strip, uint half) const {
    return strip * width() + half * (gated_offset != 0 ? gated_offset : digits::weight_rows);
  }
};

/// A warp's blocks of each of its group's strips, `stage_count` of them ahead of their use.
class Stream {
 public:
  __device__ Stream(const WEIGHT* weights, Strips strips, uint block_count, uint4* room)
      : lead_(reinterpret_cast<uintptr_t>(weights) % 16),
        packs_(reinterpret_cast<const uint8_t*>(weights) - lead_),
        strips_(strips),
        block_count_(block_count),
        room_(room),
        next_strip_(strips.first) {
#pragma unroll
    for (uint i = 0; i < stage_count; ++i) fetch_next();
  }

  /// For each of the strips in turn.
  __device__ void add(Sums& sums, uint strip, const uint4* input) {
    constexpr uint block_packs = TILES * digits::tile_packs;
    for (uint block = slice(); block - slice() < block_count_; block += SLICES) {
      asm volatile("cp.async.wait_group %0;" ::"n"(stage_count - 1) : "memory");
      __syncwarp();
      if (block < block_count_) {
        // A lane's two rows are eight apart, and so start equally far into their packs.
        const uint offset = (byte_of(strip, block) + lane() / 4 * row_bytes()) % 16;
        WEIGHT::add(sums, room_ + stage_ * stage_packs, offset,
                    input + block * block_packs + lane());
      }
      __syncwarp();
      fetch_next();
    }
  }

 private:
  __device__ static uint slice() { return threadIdx.x / 64; }

  __device__ uint row_bytes() const { return block_count_ * WEIGHT::block_bytes; }

  /// Of the warp's first row, from `packs_`.
  __device__ uint byte_of(uint strip, uint block) const {
    return lead_ + strips_.first_row(strip, threadIdx.x / 32 % 2) * row_bytes() +
           block * WEIGHT::block_bytes;
  }

  /// Into the stage that was used last. Beyond the weights, it takes zeros.
  __device__ void fetch_next() {
    constexpr uint count = digits::weight_rows * WEIGHT::copied_packs;
    const uint end = lead_ + (strips_.gated_offset + strips_.output_count) * row_bytes();
    const uint start = byte_of(next_strip_, next_block_);
    if (next_block_ < block_count_ && strips_.has(next_strip_)) {
#pragma unroll
      for (uint first = 0; first < count; first += 32) {
        const uint row = (first + lane()) / WEIGHT::copied_packs;
        const uint pack = (first + lane()) % WEIGHT::copied_packs;
        const uint byte =
            (start + (row * row_bytes() + 16 * pack)) & (WEIGHT::alignment < 16 ? ~15U : ~0U);
        if (first + 32 <= count || first + lane() < count) {
          start_copy<16>(room_ + stage_ * stage_packs + (row * WEIGHT::row_packs + pack),
                         packs_ + byte, byte < end);
        }
      }
    }
    close_copies();
    stage_ = stage_ + 1 == stage_count ? 0 : stage_ + 1;
    next_block_ += SLICES;
    if (next_block_ - slice() < block_count_) return;
    next_block_ = slice();
    next_strip_ += strips_.step;
  }

  uint lead_;  // Between `packs_` and the weights.
  const uint8_t* packs_;
  Strips strips_;
  uint block_count_;
  uint4* room_;
  uint next_strip_;
  uint next_block_ = slice();
  uint stage_ = 0;
};

/// What follows the stages in shared memory.
struct Results {
  float sums[warp_count][column_count][digits::weight_rows];

  __device__ void put(const Sums& own) {
#pragma unroll
    for (uint i = 0; i < 4 * TILES; ++i) {
      const uint column = i / 4 * digits::tile_columns + lane() % 4 * 2 + i % 2;
      sums[threadIdx.x / 32][column][lane() / 4 + i / 2 % 2 * 8] = own[i / 4][i % 4];
    }
  }

  __device__ float total(uint input, uint half, uint row) const {
    float result = 0;
#pragma unroll
    for (uint i = 0; i < SLICES * digit_count; ++i) {
      result += sums[i % SLICES * 2 + half][input * digit_count + i / SLICES][row];
    }
    return result;
  }
};

}  // namespace

/// Unless `gated_offset` is 0, the weights are gates, and this far on the rows that they gate.
/// Unless `epsilon` is negative, the rows are divided by their root mean square.
extern "C" __global__ __launch_bounds__(64 * SLICES, 1) void multiply_digits(
    uint row_count, uint block_count, uint output_count, uint y_stride, uint gated_offset,
    uint has_bias, uint accumulates, float epsilon, float scale, Input<i32> words,
    Input<f32> squares, Input<WEIGHT> weights, Input<f32> bias, Output<ELEMENT> y) {
  extern __shared__ uint4 shared[];
  __shared__ float factors[rows_per_pass];
  Results& results = *reinterpret_cast<Results*>(shared + warp_count * stage_count * stage_packs);
  let_next_start();
  // Groups that share their weights are neighbours, and find them in the cache.
  const uint pass_count = (row_count + rows_per_pass - 1) / rows_per_pass;
  const uint pass = blockIdx.x % pass_count;
  const Strips strips{output_count, gated_offset, blockIdx.x / pass_count, gridDim.x / pass_count};
  Stream stream(weights.data, strips, block_count,
                shared + threadIdx.x / 32 * stage_count * stage_packs);
  const uint first_input = pass * rows_per_pass;
  const uint input_count = min(row_count - first_input, rows_per_pass);

  wait_for_earlier();
  for (uint input = threadIdx.x / 32; input < input_count; input += warp_count) {
    float total = 0;
    for (uint block = lane(); epsilon >= 0 && block < block_count; block += 32) {
      total += squares.data[(first_input + input) * block_count + block];
    }
    const float mean =
        sum_over_warp(total) / static_cast<float>(block_count * digits::block_length);
    if (lane() == 0) factors[input] = epsilon >= 0 ? rsqrtf(mean + epsilon) : 1;
  }

  for (uint strip = strips.first; strips.has(strip); strip += strips.step) {
    Sums sums = {};
    stream.add(sums, strip,
               reinterpret_cast<const uint4*>(words.data) +
                   pass * block_count * TILES * digits::tile_packs);
    __syncthreads();
    results.put(sums);
    __syncthreads();
    for (uint index = threadIdx.x; index < input_count * 32; index += blockDim.x) {
      const uint input = index / 32;
      const uint output = strip * strips.width() + lane();
      if (lane() >= strips.width() || output >= output_count) continue;
      const auto product = [&](uint half, uint weight_row) {
        return results.total(input, half, lane() % digits::weight_rows) * factors[input] +
               (has_bias ? bias.data[weight_row] : 0);
      };
      float value = product(lane() / digits::weight_rows, output);
      if (gated_offset != 0)
        value *= product(1, output + gated_offset) / (1 + expf(min(-value, 80.0F)));
      ELEMENT& place = y.data[(first_input + input) * y_stride + output];
      narrow(place, (accumulates ? widen(place) : 0) + scale * value);
    }
  }
}
