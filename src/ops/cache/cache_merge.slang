// Joins the splits of cache_attention.slang, which are a multiple of four. A thread takes a column.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import memory;
import overlap;

static const uint splits_at_once = 4;

[shader("compute")] [numthreads(group_size, 1, 1)]
void merge_splits(uniform uint count, uniform uint head_size, uniform uint split_count,
                  uniform Input<f32> partials, uniform Output<ELEMENT> output,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const uint index = thread_index(group, thread);
  if (index >= count) return;

  float maximum = lowest_float;
  float2 sums = 0.0;
  for (uint first = 0; first < split_count; first += splits_at_once) {
    float4 values;
    float4 maxima;
    float4 totals;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const uint partial = (index / head_size * split_count + first + i) * (head_size + 2);
      values[i] = partials.at(partial + index % head_size);
      maxima[i] = partials.at(partial + head_size);
      totals[i] = partials.at(partial + head_size + 1);
    }
    const float raised = max(max(max(maxima.x, maxima.y), max(maxima.z, maxima.w)), maximum);
    const float4 weights = totals * exp(maxima - raised);
    sums = sums * exp(maximum - raised) + float2(dot(weights, values), dot(weights, float4(1.0)));
    maximum = raised;
  }
  output.set(index, sums.x / sums.y);
}
