// SiLU of a causal convolution of four taps, and all its gradients, each in one pass over memory.
// A thread walks four channels through a segment of time, with the last inputs in its registers.
// `weight` is [taps, width]. `bias` and `examples` may be null.
// variants: ELEMENT=bf16|f16

#include "ops/shared/tensor_cores.cuh"

namespace {

constexpr uint tap_count = 4;
constexpr uint channel_count = 4;
/// Rows whose loads are in flight together.
constexpr uint batched_rows = 8;

using Stored = Vector<ELEMENT, channel_count>;
using Floats = Vector<f32, channel_count>;

struct Walk {
  __device__ Walk(uint time, uint width, uint segment_length) : time(time), width(width) {
    const uint index = group_index() * blockDim.x + threadIdx.x;
    const uint segment_count = (time + segment_length - 1) / segment_length;
    column = index % (width / channel_count) * channel_count;
    segment = index / (width / channel_count);
    sequence = segment / segment_count;
    begin = segment % segment_count * segment_length;
    end = min(begin + segment_length, time);
  }

  /// Steps beyond the sequence repeat its last.
  __device__ uint row(uint step) const { return sequence * time + min(step, time - 1); }
  __device__ uint index(uint step) const { return row(step) * width + column; }

  __device__ void start(const ELEMENT* x, const f32* weight, const f32* bias) {
    offsets = bias != nullptr ? Floats::at(bias + column) : Floats{};
#pragma unroll
    for (uint delay = 0; delay < tap_count; ++delay) {
      taps[delay] = Floats::at(weight + (tap_count - 1 - delay) * width + column);
      inputs[delay] = delay < begin ? Stored::at(x + index(begin - 1 - delay)) : Stored{};
    }
  }

  /// Moves on by a step, which may read `reach` rows before its own. Returns its sums.
  __device__ Floats take(Stored input, uint reach) {
    Floats sums = offsets;
#pragma unroll
    for (uint delay = tap_count; delay-- > 0;) {
      inputs[delay] = delay == 0 ? input : delay <= reach ? inputs[delay - 1] : Stored{};
#pragma unroll
      for (uint i = 0; i < channel_count; ++i) sums.values[i] += taps[delay][i] * inputs[delay][i];
    }
    return sums;
  }

  __device__ uint reach(const i32* examples, uint step) const {
    return examples != nullptr ? examples[row(step)] : tap_count;
  }

  uint time, width, column, segment, sequence, begin, end;
  Floats offsets;
  Floats taps[tap_count];  ///< By delay, as are the next.
  Stored inputs[tap_count];
};

__device__ float logistic(float x) { return __fdividef(1, 1 + __expf(fminf(-x, 80))); }

__device__ void put(const Floats& values, ELEMENT* place) {
  *reinterpret_cast<uint2*>(place) = {ELEMENT::pack(values[0], values[1]),
                                      ELEMENT::pack(values[2], values[3])};
}

}  // namespace

extern "C" __global__ __launch_bounds__(128) void convolve_with_silu(
    uint batch_count, uint time, uint width, uint segment_length, Input<ELEMENT> x,
    Input<f32> weight, Input<f32> bias, Input<i32> examples, Output<ELEMENT> y) {
  Walk walk(time, width, segment_length);
  if (walk.sequence >= batch_count) return;
  walk.start(x.data, weight.data, bias.data);
  for (uint first = walk.begin; first < walk.end; first += batched_rows) {
    Stored inputs[batched_rows];
#pragma unroll
    for (uint j = 0; j < batched_rows; ++j) inputs[j] = Stored::at(x.data + walk.index(first + j));
#pragma unroll
    for (uint j = 0; j < batched_rows; ++j) {
      Floats sums = walk.take(inputs[j], walk.reach(examples.data, first + j));
#pragma unroll
      for (float& sum : sums.values) sum *= logistic(sum);
      if (first + j < walk.end) put(sums, y.data + walk.index(first + j));
    }
  }
}

/// `sums` is as for `sum_tap_gradients`. An input's gradient is whole three steps after its own.
extern "C" __global__ __launch_bounds__(128) void convolve_with_silu_backward(
    uint batch_count, uint time, uint width, uint segment_length, Input<ELEMENT> x,
    Input<f32> weight, Input<f32> bias, Input<i32> examples, Input<ELEMENT> dy, Output<ELEMENT> dx,
    Output<f32> sums) {
  Walk walk(time, width, segment_length);
  if (walk.sequence >= batch_count) return;
  walk.start(x.data, weight.data, bias.data);
  Floats for_inputs[tap_count] = {};
  Floats for_taps[tap_count] = {};
  Floats for_bias{};
  for (uint first = walk.begin; first < walk.end + tap_count - 1; first += batched_rows / 2) {
    Stored inputs[batched_rows / 2], upstream[batched_rows / 2];
#pragma unroll
    for (uint j = 0; j < batched_rows / 2; ++j) {
      inputs[j] = Stored::at(x.data + walk.index(first + j));
      upstream[j] = Stored::at(dy.data + walk.index(first + j));
    }
#pragma unroll
    for (uint j = 0; j < batched_rows / 2; ++j) {
      const uint step = first + j;
      const uint reach = walk.reach(examples.data, step);
      const Floats before = walk.take(inputs[j], reach);
#pragma unroll
      for (uint i = 0; i < channel_count; ++i) {
        const float share = logistic(before[i]);
        const float slope = share * (1 + before[i] * (1 - share));
        const float gradient = step < time ? upstream[j][i] * slope : 0;
        const float own = step < walk.end ? gradient : 0;
        for_bias.values[i] += own;
#pragma unroll
        for (uint delay = tap_count; delay-- > 0;) {
          for_taps[delay].values[i] += own * walk.inputs[delay][i];
          for_inputs[delay].values[i] = (delay > 0 ? for_inputs[delay - 1][i] : 0) +
                                        (delay <= reach ? gradient : 0) * walk.taps[delay][i];
        }
      }
      if (step >= walk.begin + tap_count - 1 && step < walk.end + tap_count - 1)
        put(for_inputs[tap_count - 1], dx.data + walk.index(step + 1 - tap_count));
    }
  }
  f32* own = sums.data + walk.segment * (tap_count + 1) * width + walk.column;
#pragma unroll
  for (uint tap = 0; tap < tap_count; ++tap) for_taps[tap_count - 1 - tap].put(own + tap * width);
  for_bias.put(own + tap_count * width);
}
