// Adds up the splits of a product, scales one of fp8, and does what follows. A thread takes a pack.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16 PARTIAL=f32
// targets: cuda cuda90
// variants: ELEMENT=bf16|f16 PARTIAL=bf16

import fused_shape;
import overlap;

[shader("compute")] [numthreads(group_size, 1, 1)]
void finish_product(uniform FusedShape shape, uniform uint has_scales,
                    uniform Input<PARTIAL> partials, uniform Input<f32> row_scales,
                    uniform Input<f32> weight_scales, uniform Input<f32> bias,
                    uniform Output<ELEMENT> y,
                    uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const uint pack_count = divide_up(shape.output_count, pack_size);
  const uint row = thread_index(group, thread) / pack_count;
  const uint output = thread_index(group, thread) % pack_count * pack_size;
  if (row >= shape.row_count) return;
  const int remaining = int(shape.output_count - output);

  Pack sums[2] = {Pack(0.0), Pack(0.0)};
  [ForceUnroll] for (uint half = 0; half < 2; ++half) {
    if (half == 1 && shape.gated_offset == 0) break;
    for (uint split = 0; split < shape.split_count; ++split) {
      sums[half] = sums[half] + partials.load(shape.partial_of(split, row, half, output), remaining);
    }
    if (has_scales != 0) {
      sums[half] = sums[half] * row_scales.at(row) *
                   weight_scales.load(half * shape.gated_offset + output, remaining);
    }
  }
  shape.finish(y, bias, row, output, sums[0], sums[1]);
}
