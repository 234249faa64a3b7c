// One level of a reduction: [outer, length, inner] becomes [outer, chunk, inner].
// variants: ELEMENT=f32|bf16|f16

import columns;
import rows;

/// As in reduce.h.
enum Reduction : uint { sum, maximum, sum_of_squares }

struct Chunks {
  uint reduction;
  float scale;
  uint outer_count;
  uint length;
  uint inner_count;
  uint chunk_length;
  uint chunk_count;
  uint x_outer_stride;
  uint x_stride;
  uint y_outer_stride;
  uint y_stride;

  bool is_maximum() { return Reduction(reduction) == Reduction.maximum; }
  float identity() { return is_maximum() ? Maximum.identity() : Sum.identity(); }

  Pack include(Pack results, Pack values) {
    if (Reduction(reduction) == Reduction.sum_of_squares) return results + values * values;
    if (!is_maximum()) return results + values;
    Pack larger;
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      larger[i] = Maximum.combine(results[i], values[i]);
    }
    return larger;
  }
}

/// For an inner count of 1: a team takes a chunk.
[shader("compute")] [numthreads(group_size, 1, 1)]
void reduce_rows(uniform Chunks chunks, uniform Rows rows, uniform Input<ELEMENT> x,
                 uniform Output<f32> y, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  const uint outer = team.row / chunks.chunk_count;
  const uint chunk = team.row % chunks.chunk_count;
  const uint first = outer * chunks.x_outer_stride + chunk * chunks.chunk_length;
  const uint width = min(team.width, chunks.length - chunk * chunks.chunk_length);

  Pack results = Pack(chunks.identity());
  for (uint column = team.first_column(); column < width; column += team.column_step()) {
    const int count = int(width - column);
    results =
        chunks.include(results, x.load(first + column, count).keep_first(count, chunks.identity()));
  }
  float result;
  if (chunks.is_maximum()) {
    result = results[0];
    [ForceUnroll] for (uint i = 1; i < pack_size; ++i) result = Maximum.combine(result, results[i]);
    result = team.maximum(rows, result);
  } else {
    result = team.sum(rows, results.total()) * chunks.scale;
  }
  if (team.is_leader) y.set(outer * chunks.y_outer_stride + chunk * chunks.y_stride, result);
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void reduce_columns(uniform Chunks chunks, uniform Input<ELEMENT> x, uniform Output<f32> y,
                    uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(chunks.inner_count, group_columns);
  const uint first_column = group_index(group) % strip_count * group_columns;
  const uint chunk = group_index(group) / strip_count % chunks.chunk_count;
  const uint outer = group_index(group) / strip_count / chunks.chunk_count;
  if (outer >= chunks.outer_count) return;

  const uint column = first_column + column_in_group(thread);
  const uint end = min(chunks.length, (chunk + 1) * chunks.chunk_length);
  Pack results = Pack(chunks.identity());
  const uint first = outer * chunks.x_outer_stride + column;
  const int remaining = int(chunks.inner_count - column);
  uint row = chunk * chunks.chunk_length + first_row(thread);
  // Without a branch among them, these loads are all in flight at once.
  if (remaining >= int(pack_size) && x.is_aligned(first) && chunks.x_stride % pack_size == 0) {
    for (; row + (batched_rows - 1) * row_lanes < end; row += batched_rows * row_lanes) {
      Pack packs[batched_rows];
      [ForceUnroll] for (uint i = 0; i < batched_rows; ++i) {
        packs[i] = load_aligned(x, first + (row + i * row_lanes) * chunks.x_stride);
      }
      [ForceUnroll] for (uint i = 0; i < batched_rows; ++i) {
        results = chunks.include(results, packs[i]);
      }
    }
  }
  for (; row < end; row += row_lanes) {
    results = chunks.include(results, x.load(first + row * chunks.x_stride, remaining));
  }
  float result;
  if (chunks.is_maximum()) {
    result = reduce_columns_of_group<Maximum>(results, thread);
  } else {
    result = reduce_columns_of_group<Sum>(results, thread) * chunks.scale;
  }
  if (thread < group_columns && first_column + thread < chunks.inner_count) {
    y.set(outer * chunks.y_outer_stride + chunk * chunks.y_stride + first_column + thread, result);
  }
}
