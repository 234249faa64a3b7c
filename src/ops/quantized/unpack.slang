// Rows of a quantized matrix as floats: those that `ids` name, or without ids all in order.
// variants: WEIGHT=quantized ELEMENT=f32|bf16|f16

import quantized;

/// Of a matrix of `total_count` rows, a launch has bound `bound_count` from `first_bound`.
struct Unpacking {
  uint first_bound;
  uint bound_count;
  uint total_count;
  uint width;
  uint output_count;
  uint has_ids;
}

/// Packs are whole and aligned here. Without the other cases, a driver compiles this much sooner.
void store_pack(Output<ELEMENT> y, uint index, Pack pack) {
  if (ELEMENT.size_bytes == 4) {
    y.set_words(index, asuint(pack.low()));
    y.set_words(index + 4, asuint(pack.high()));
    return;
  }
#ifdef TARGET_WGSL
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) y.set(index + i, pack[i]);
#else
  y.set_words(index, narrow_to_words<ELEMENT>(pack));
#endif
}

/// Two threads share a unit, and take a pack of each run, so that their stores fill whole sectors.
void store_half(Output<ELEMENT> y, uint row_start, Run run, uint half) {
  store_pack(y, row_start + run.column + half * pack_size,
             weights_of<WEIGHT>(run, half == 0 ? run.bytes.xy : run.bytes.zw));
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void unpack_rows(uniform Unpacking rows, uniform Input<i32> ids, uniform Input<WEIGHT> weights,
                 uniform Input<i32> grid, uniform Output<ELEMENT> y, uint3 group : SV_GroupID,
                 uint thread : SV_GroupIndex) {
  const uint units_per_row = rows.width / unit_length;
  const uint output = thread_index(group, thread) / 2 / units_per_row;
  const uint index = thread_index(group, thread) / 2 % units_per_row;
  if (output >= rows.output_count) return;

  uint id = output;
  if (rows.has_ids != 0) id = ids.stored(output);
  const uint row = id - rows.first_bound;
  if (id >= rows.total_count) {
    [loop] for (uint i = thread % 2; i < unit_length; i += 2) {
      y.set(output * rows.width + index * unit_length + i, not_a_number());
    }
  } else if (row < rows.bound_count) {
    const Unit unit = weights.unit(grid, row * bytes_per_row<WEIGHT>(rows.width), index);
    store_half(y, output * rows.width, unit.first, thread % 2);
    store_half(y, output * rows.width, unit.second, thread % 2);
  }
}
