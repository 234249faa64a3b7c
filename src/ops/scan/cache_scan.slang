// The delta rule for generation, on its raw operands. Each run takes S from one slot and leaves it
// in another, or in the same.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import delta;
import functions;
import overlap;
import runs;

struct CachedScan {
  uint run_count;
  uint mixed_stride;
  uint gate_stride;
  uint slot_floats;
  float epsilon;
  uint is_invariant;
}

// groups: 4
[shader("compute")] [numthreads(group_size, 1, 1)]
void scan_in_cache(uniform DeltaHeads heads, uniform CachedScan shape,
                   uniform Input<ELEMENT> mixed, uniform Input<ELEMENT> strengths,
                   uniform Input<ELEMENT> steps, uniform Input<f32> log_rates,
                   uniform Input<f32> step_biases, uniform Input<i32> runs,
                   uniform Output<f32> states, uniform Output<ELEMENT> output,
                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  const uint strip_count = divide_up(heads.value_size, teams_per_group);
  const uint head = group_index(group) / strip_count % heads.head_count;
  const uint number = group_index(group) / strip_count / heads.head_count;
  if (number >= shape.run_count) return;
  const Run run = Run(runs, number);
  if (run.length == 0) return;
  const float rate = exp(log_rates.at(head));
  const float bias = step_biases.at(head);

  const uint index = group_index(group) % strip_count * teams_per_group + thread / slab_length;
  const bool exists = index < heads.value_size;
  const uint value_column = head * heads.value_size + min(index, heads.value_size - 1);
  const uint key_width = heads.key_head_count * heads.key_size;
  const bool corrects = heads.correction != 0.0;
  const uint value_width = heads.head_count * heads.value_size;
  const uint key_column = (corrects ? key_width : value_width) + heads.key_head_of(head) * heads.key_size;
  const uint query_column = corrects ? key_column - key_width : key_column + key_width;
  const uint mixed_column = (corrects ? 2 * key_width : 0) + value_column;
  const uint in_slot = value_column * heads.key_size;
  wait_for_earlier();
  Share column = Share.load(states, run.source * shape.slot_floats + in_slot,
                            run.source != 0 && exists ? heads.key_size : 0, thread);

  Fetched query = Fetched();
  Fetched key = Fetched();
  ELEMENT.Stored raw[3] = {};
  // Each round fetches a slab, and uses the one before.
  for (uint first = 0; first < run.length + slab_length; first += slab_length) {
    const float value = ELEMENT.widen(raw[2]);
    if (first > 0) {
      const float4 queries = query.widen(heads.key_size, thread);
      const float4 keys = key.widen(heads.key_size, thread);
      const float4 squares = sum_over<2>(quads_per_head, thread,
                                         float4(dot(queries, queries), dot(keys, keys), 0.0, 0.0));
      const float step = softplus(ELEMENT.widen(raw[0]) + bias);
      stage(queries * (corrects ? rsqrt((squares.x + shape.epsilon) * heads.key_size) : 1.0),
            keys * (corrects ? rsqrt(squares.y + shape.epsilon) : 1.0),
            float2(exp(-rate * step), corrects ? logistic(ELEMENT.widen(raw[1])) : step), thread);
    }
    const uint row = run.first_row + min(first + staged_token(thread), run.length - 1);
    const uint own_row = run.first_row + min(first + thread % slab_length, run.length - 1);
    query = Fetched(mixed, row * shape.mixed_stride + query_column, heads.key_size, thread);
    key = Fetched(mixed, row * shape.mixed_stride + key_column, heads.key_size, thread);
    raw[0] = steps.stored(row * shape.gate_stride + head);
    raw[1] = strengths.stored(row * shape.gate_stride + head);
    raw[2] = mixed.stored(own_row * shape.mixed_stride + mixed_column);
    if (first == 0) continue;

    const uint done = first - slab_length;
    const float result = advance(column, min(run.length - done, slab_length), value,
                                 heads.correction, thread, shape.is_invariant != 0).y;
    const uint token = done + thread % slab_length;
    if (exists && token < run.length) {
      output.set((run.first_row + token) * value_width + value_column, result);
    }
  }
  column.store(states, run.destination * shape.slot_floats + in_slot, exists ? heads.key_size : 0,
               thread);
}
