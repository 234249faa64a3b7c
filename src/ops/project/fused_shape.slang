// The sizes of a fused product, and what follows it. fused_product.h is the host's side.

__exported import memory;

struct FusedShape {
  uint row_count;
  uint depth;
  uint output_count;  ///< Of each matrix in a stack.
  uint y_stride;
  uint gated_offset;  ///< Unless 0, the weights are gates, and this far on the rows that they gate.
  uint group_count;   ///< Of a stack, or 0.
  uint split_count;   ///< Of the depth.
  uint has_bias;
  uint accumulates;
  float scale;

  /// Sums that wait for `finish_product` are [split, row, gates or not, output].
  uint partial_of(uint split, uint row, uint half, uint output) {
    const uint half_count = gated_offset != 0 ? 2 : 1;
    return ((split * row_count + row) * half_count + half) * output_count + output;
  }

  /// Writes a pack of outputs. `gated` counts only behind gates.
  [ForceInline]
  void finish<E : IElement>(Output<E> y, Input<f32> bias, uint row, uint output, Pack sums,
                            Pack gated) {
    const int remaining = int(output_count - output);
    const int bias_count = has_bias != 0 ? remaining : 0;
    Pack values = sums + bias.load(output, bias_count);
    if (gated_offset != 0) {
      const Pack bounded = Pack(min(-values.low(), 80.0), min(-values.high(), 80.0));
      values = values * (gated + bias.load(gated_offset + output, bias_count)) / (exp(bounded) + 1.0);
    }
    const uint place = row * y_stride + output;
    y.store(place, remaining, y.load(place, accumulates != 0 ? remaining : 0) + values * scale);
  }
}
