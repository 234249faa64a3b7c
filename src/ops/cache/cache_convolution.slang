// A short convolution whose runs carry their last inputs, the oldest first, from one slot to
// another or to the same. A thread takes one channel of one row, and also of the run with that
// number: of its first rows, which alone read the slot, and then of the slot itself.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import functions;
import overlap;
import runs;

struct CachedConvolution {
  uint row_count;
  uint run_count;
  uint width;
  uint stride;
  uint slot_floats;
  uint tap_count;
  uint has_bias;
  uint is_gated;
}

struct Channel {
  CachedConvolution shape;
  uint index;

  /// `step` counts from the run's first row, and may lie before it.
  float input(Input<ELEMENT> projected, Output<f32> states, Run run, int step) {
    if (step >= 0) {
      const uint place = (run.first_row + step) * shape.stride + index;
      if (shape.is_gated == 0) return projected.at(place);
      return projected.at(place) * projected.at(place + 2 * shape.width);
    }
    if (run.source == 0) return 0.0;
    return states.at(in_slot(run.source, int(shape.tap_count) - 1 + step));
  }

  uint in_slot(uint slot, uint age) { return slot * shape.slot_floats + age * shape.width + index; }

  void convolve(Input<ELEMENT> projected, Input<f32> weight, Input<f32> bias, Output<f32> states,
                Output<ELEMENT> y, Run run, uint step) {
    float sum = shape.has_bias != 0 ? bias.at(index) : 0.0;
    for (uint delay = 0; delay < shape.tap_count; ++delay) {
      sum += input(projected, states, run, int(step - delay)) *
             weight.at((index + 1) * shape.tap_count - 1 - delay);
    }
    const uint row = run.first_row + step;
    float gate = logistic(sum);
    if (shape.is_gated != 0) gate = projected.at(row * shape.stride + shape.width + index);
    y.set(row * shape.width + index, sum * gate);
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void convolve_in_cache(uniform CachedConvolution shape, uniform Input<ELEMENT> projected,
                       uniform Input<f32> weight, uniform Input<f32> bias,
                       uniform Input<i32> sequences, uniform Input<i32> runs,
                       uniform Output<f32> states, uniform Output<ELEMENT> y,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const uint row = thread_index(group, thread) / shape.width;
  const Channel channel = {shape, thread_index(group, thread) % shape.width};
  if (row >= shape.row_count) return;

  const uint reach = shape.tap_count - 1;
  Run run = Run(runs, min(row, shape.run_count - 1));
  if (row < shape.run_count && run.length > 0) {
    for (uint step = 0; step < min(run.length, reach); ++step) {
      channel.convolve(projected, weight, bias, states, y, run, step);
    }
    for (uint age = 0; age < reach; ++age) {
      states.set(channel.in_slot(run.destination, age),
                 channel.input(projected, states, run, int(run.length + age - reach)));
    }
  }
  if (row >= reach && sequences.stored(row - min(reach, row)) == sequences.stored(row)) {
    run.first_row = 0;
    channel.convolve(projected, weight, bias, states, y, run, row);
  }
}
