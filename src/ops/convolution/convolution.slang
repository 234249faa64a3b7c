// A row is one token. In `projected` it has three thirds: the input's gate, the output's gate and
// the input. Without gates it has only the input. A thread takes one pack of channels.
// `weight` is [taps, width].
// variants: ELEMENT=f32|bf16|f16

import memory;

struct ConvolutionShape {
  uint batch_count;
  uint time;
  uint width;
  uint tap_count;
  uint has_bias;
  uint has_examples;
  uint is_gated;
}

struct Channels {
  ConvolutionShape shape;
  uint column;
  uint unit;  ///< The thread's row, or whatever else the kernel counts beside channels.

  __init(ConvolutionShape whole, uint index) {
    shape = whole;
    column = index % divide_up(whole.width, pack_size) * pack_size;
    unit = index / divide_up(whole.width, pack_size);
  }

  int remaining() { return int(shape.width - column); }
  uint index(uint row) { return row * shape.width + column; }

  Pack third(Input<ELEMENT> projected, uint row, uint which) {
    if (shape.is_gated == 0 && which < 2) return Pack(1.0);
    return projected.load(index(shape.is_gated != 0 ? 3 * row + which : row), remaining());
  }
  Pack gated_input(Input<ELEMENT> projected, uint row) {
    return third(projected, row, 0) * third(projected, row, 2);
  }
  /// The gradient of the convolution itself.
  Pack gated_upstream(Input<ELEMENT> projected, Input<ELEMENT> dy, uint row) {
    return third(projected, row, 1) * dy.load(index(row), remaining());
  }
  Pack tap(Input<f32> weight, uint delay) {
    return weight.load(index(shape.tap_count - 1 - delay), remaining());
  }

  /// How many rows before this one it may read.
  uint reach(Input<i32> examples, uint row) {
    const uint most = min(row % shape.time, shape.tap_count - 1);
    return shape.has_examples != 0 ? min(most, uint(examples.stored(row))) : most;
  }
}

/// With `has_dy`, `result` is the gradient of `projected`.
[shader("compute")] [numthreads(group_size, 1, 1)]
void convolve(uniform ConvolutionShape shape, uniform uint has_dy, uniform Input<ELEMENT> projected,
              uniform Input<f32> weight, uniform Input<f32> bias, uniform Input<i32> examples,
              uniform Input<ELEMENT> dy, uniform Output<ELEMENT> result,
              uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Channels channels = Channels(shape, thread_index(group, thread));
  const uint row = channels.unit;
  const int remaining = channels.remaining();
  if (row >= shape.batch_count * shape.time) return;

  Pack sum = bias.load(channels.column, shape.has_bias != 0 ? remaining : 0);
  const uint reach = channels.reach(examples, row);
  const uint count = has_dy != 0 && shape.is_gated == 0 ? 0 : reach + 1;
  for (uint delay = 0; delay < count; ++delay) {
    sum = sum + channels.tap(weight, delay) * channels.gated_input(projected, row - delay);
  }
  if (has_dy == 0) {
    result.store(channels.index(row), remaining, sum * channels.third(projected, row, 1));
    return;
  }

  Pack back = Pack(0.0);
  for (uint delay = 0; delay < min(shape.tap_count, shape.time - row % shape.time); ++delay) {
    if (delay > channels.reach(examples, row + delay)) continue;
    back = back + channels.tap(weight, delay) * channels.gated_upstream(projected, dy, row + delay);
  }
  if (shape.is_gated == 0) {
    result.store(channels.index(row), remaining, back);
    return;
  }
  result.store(channels.index(3 * row), remaining, back * channels.third(projected, row, 2));
  result.store(channels.index(3 * row + 1), remaining,
               sum * dy.load(channels.index(row), remaining));
  result.store(channels.index(3 * row + 2), remaining, back * channels.third(projected, row, 0));
}

/// `sums` is [batch, segment, taps + 1, width]: the gradients that a segment of time gives to each
/// tap, and then to the bias.
[shader("compute")] [numthreads(group_size, 1, 1)]
void sum_tap_gradients(uniform ConvolutionShape shape, uniform uint segment_length,
                       uniform Input<ELEMENT> projected, uniform Input<i32> examples,
                       uniform Input<ELEMENT> dy, uniform Output<f32> sums,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Channels channels = Channels(shape, thread_index(group, thread));
  const uint segment_count = divide_up(shape.time, segment_length);
  const uint tap = channels.unit % (shape.tap_count + 1);
  const uint segment = channels.unit / (shape.tap_count + 1);
  if (segment >= shape.batch_count * segment_count) return;

  const uint delay = shape.tap_count - 1 - tap;
  const uint first = segment % segment_count * segment_length;
  Pack sum = Pack(0.0);
  for (uint step = first; step < min(first + segment_length, shape.time); ++step) {
    const uint row = segment / segment_count * shape.time + step;
    const Pack upstream = channels.gated_upstream(projected, dy, row);
    if (tap == shape.tap_count) {
      sum = sum + upstream;
    } else if (delay <= channels.reach(examples, row)) {
      sum = sum + upstream * channels.gated_input(projected, row - delay);
    }
  }
  sums.store(channels.index(channels.unit), channels.remaining(), sum);
}
