// LoRA where each row has an adapter of its own choice: one launch shrinks the rows to the ranks of
// up to four layers, and one expands those and adds them to the layers' results. Both are short, so
// a thread fetches all its weights at once, before the kernel ahead has finished.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32 WEIGHT=f32|bf16|f16
// variants: ELEMENT=bf16 WEIGHT=bf16
// variants: ELEMENT=f16 WEIGHT=f16

import functions;
import memory;
import overlap;

/// A tile is up to four rows with one adapter. Its words are the adapter's number from 1, or 0 for
/// none; the count of its rows; and their numbers, of which the first fills any gap.
static const uint tile_rows = 4;
static const uint tile_words = 6;
static const uint ranks_per_group = 4;
/// Every rank is a multiple of this.
static const uint rank_unit = 16;
static const uint max_layers = 4;

struct Factors {
  uint rank;
  uint tile_count;
  /// The depth is cut into parts of a pack for each thread. The sums are `[parts, tiles, ranks of
  /// all layers and one more for the squares, tile rows]`.
  uint part_count;
  uint rank_total;
  uint depth;
  uint has_norm;

  // For the expansion:
  float epsilon;
  float scale;
  uint y_stride;
  uint groups_across;  ///< For each tile.
  uint is_gated;
  uint stretches_per_layer;  ///< 2 where one has both the gates and what they gate.

  uint sum_index(uint part, uint tile, uint rank_number) {
    return ((part * tile_count + tile) * (rank_total + 1) + rank_number) * tile_rows;
  }
}

struct Tile {
  uint adapter;
  uint row_count;
  uint4 rows;

  __init(Input<i32> tiles, uint number, uint count) {
    const uint first = min(number, count - 1) * tile_words;
    adapter = uint(tiles.stored(first));
    row_count = number < count ? uint(tiles.stored(first + 1)) : 0;
    rows = uint4(uint(tiles.stored(first + 2)), uint(tiles.stored(first + 3)),
                 uint(tiles.stored(first + 4)), uint(tiles.stored(first + 5)));
  }
}

// WGSL allows no barrier after such a return. A launch's first group never leaves early, so that
// the launch ends after the one before it.
#ifdef TARGET_WGSL
static const bool may_leave_early = false;
#else
static const bool may_leave_early = true;
#endif

uint pick(uint4 values, uint which) {
  return which < 2 ? (which == 0 ? values.x : values.y) : (which == 2 ? values.z : values.w);
}

/// With no branch between the four, so that all are under way together.
[ForceInline] Pack[4] load_four<E : IElement>(Input<E> source, uint4 indices, int count) {
  Pack packs[4];
  if (count >= int(pack_size) && source.is_aligned(indices.x) && source.is_aligned(indices.y) &&
      source.is_aligned(indices.z) && source.is_aligned(indices.w)) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) packs[i] = source.load_whole(indices[i]);
  } else {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) packs[i] = source.load(indices[i], count);
  }
  return packs;
}

/// Four whole packs of weights. They stay as they are stored until they are used, which takes fewer
/// registers, and lets the thread go on while they arrive.
struct Fetched {
#ifdef TARGET_WGSL
  Pack packs[4];

  __init(Input<WEIGHT> weights, uint4 indices) { packs = load_four(weights, indices, pack_size); }
  [ForceInline] Pack values(uint i) { return packs[i]; }
#else
  uint4 low[4];
  uint4 high[4];  // Only of f32.

  __init(Input<WEIGHT> weights, uint4 indices) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      low[i] = weights.words(indices[i]);
      high[i] = WEIGHT.size_bytes == 4 ? weights.words(indices[i] + 4) : low[i];
    }
  }
  [ForceInline] Pack values(uint i) {
    if (WEIGHT.size_bytes == 2) return widen_words<WEIGHT>(low[i]);
    return Pack(asfloat(low[i]), asfloat(high[i]));
  }
#endif
}

float dot_packs(Pack a, Pack b) {
  float sum = 0.0;
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) sum += a[i] * b[i];
  return sum;
}

// A group sums each row's product with each of its ranks, and each row's squares.
static const uint sum_count = (ranks_per_group + 1) * tile_rows;
static const uint half_group = group_size / 2;
static const uint segment_count = 8;
groupshared float terms[sum_count][half_group + segment_count];  // Padded to part the banks.
groupshared float segments[sum_count * segment_count];

/// A group takes one tile, four ranks and one part of the depth. Each layer's A, from its place in
/// `starts`, is `[adapters, rank, depth in whole packs]`.
// groups: 3
[shader("compute")] [numthreads(group_size, 1, 1)]
void shrink_by_adapter(uniform Factors shape, uniform uint4 starts, uniform Input<i32> tiles,
                       uniform Input<ELEMENT> x, uniform Input<f32> norm_weight,
                       uniform Input<WEIGHT> weights, uniform Output<f32> sums,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  const uint rank_groups = shape.rank_total / ranks_per_group;
  const uint first_rank = group_index(group) % rank_groups * ranks_per_group;
  const uint part = group_index(group) / rank_groups % shape.part_count;
  const uint number = group_index(group) / rank_groups / shape.part_count;
  const Tile tile = Tile(tiles, number, shape.tile_count);
  const bool is_idle = tile.row_count == 0 || tile.adapter == 0;
  if (may_leave_early && is_idle && group_index(group) != 0) return;

  const uint column = (part * group_size + thread) * pack_size;
  const int remaining = is_idle ? 0 : int(shape.depth) - int(column);
  const uint stride = divide_up(shape.depth, pack_size) * pack_size;
  const uint first_row = (tile.adapter - 1) * shape.rank + first_rank % shape.rank;
  const uint4 indices =
      pick(starts, first_rank / shape.rank) + (first_row + uint4(0, 1, 2, 3)) * stride + column;
  const Fetched factors = Fetched(weights, remaining > 0 ? indices : uint4(0));
  Pack gains = Pack(1.0);
  if (shape.has_norm != 0) gains = norm_weight.load(column, remaining);
  wait_for_earlier();
  const Pack rows[4] = load_four(x, tile.rows * shape.depth + column, remaining);
  float own[sum_count];
  [ForceUnroll] for (uint row = 0; row < tile_rows; ++row) {
    own[ranks_per_group * tile_rows + row] = dot_packs(rows[row], rows[row]);
    const Pack gained = rows[row] * gains;
    [ForceUnroll] for (uint i = 0; i < ranks_per_group; ++i) {
      own[i * tile_rows + row] = dot_packs(factors.values(i), gained);
    }
  }

  if (thread >= half_group) {
    [ForceUnroll] for (uint i = 0; i < sum_count; ++i) terms[i][thread - half_group] = own[i];
  }
  GroupMemoryBarrierWithGroupSync();
  if (thread < half_group) {
    [ForceUnroll] for (uint i = 0; i < sum_count; ++i) terms[i][thread] += own[i];
  }
  GroupMemoryBarrierWithGroupSync();
  if (thread < sum_count * segment_count) {
    float segment = 0.0;
    [ForceUnroll] for (uint i = 0; i < half_group; i += segment_count) {
      segment += terms[thread / segment_count][i + thread % segment_count];
    }
    segments[thread] = segment;
  }
  GroupMemoryBarrierWithGroupSync();
  const bool is_square = thread >= ranks_per_group * tile_rows;
  if (is_idle || thread >= sum_count || (is_square && first_rank != 0)) return;
  float total = 0.0;
  [ForceUnroll] for (uint i = 0; i < segment_count; ++i) total += segments[thread * segment_count + i];
  const uint rank_number = is_square ? shape.rank_total : first_rank + thread / tile_rows;
  sums.set(shape.sum_index(part, number, rank_number) + thread % tile_rows, total);
}

// For the first stretch and a gated one, some ranks of each row.
groupshared float shrunk[2 * rank_unit * tile_rows];

/// A row of `y` has stretches of these `widths`, each with the B of one layer, `[adapters, outputs,
/// rank]`, and with its ranks among the sums, or beyond them if no adapter changes it. A group takes
/// one tile, and a column of one stretch in each thread. It adds to `y`; or if there are two
/// stretches that are gated, it writes their SwiGLU to `result`.
// groups: 4
[shader("compute")] [numthreads(group_size, 1, 1)]
void expand_by_adapter(uniform Factors shape, uniform uint4 widths, uniform uint4 starts,
                       uniform uint4 first_ranks, uniform Input<i32> tiles, uniform Input<f32> sums,
                       uniform Input<WEIGHT> weights, uniform Output<ELEMENT> y,
                       uniform Output<ELEMENT> result,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  const uint number = group_index(group) / shape.groups_across;
  const Tile tile = Tile(tiles, number, shape.tile_count);
  const bool is_gated = shape.is_gated != 0;
  uint first = 0;
  uint first_column = 0;
  uint place = group_index(group) % shape.groups_across;
  [ForceUnroll] for (uint i = 0; i + 1 < max_layers; ++i) {
    if (first != i || place < divide_up(widths[i], group_size)) continue;
    place -= divide_up(widths[i], group_size);
    first_column += widths[i];
    ++first;
  }
  const uint second = is_gated ? 1 : first;
  const uint2 ranks = tile.adapter != 0 ? uint2(pick(first_ranks, first), pick(first_ranks, second))
                                        : uint2(shape.rank_total);
  const bool is_idle = tile.row_count == 0 || (ranks.x >= shape.rank_total && !is_gated);
  if (may_leave_early && is_idle && group_index(group) != 0) return;

  const uint width = pick(widths, first);
  const uint column = place * group_size + thread;
  const bool has_column = !is_idle && column < width;
  // A stretch that is not changed reads the first weights, which then meet only zeros.
  const uint own_start = ((tile.adapter - 1) * width * shape.stretches_per_layer + column) * shape.rank;
  const uint first_start = ranks.x < shape.rank_total ? pick(starts, first) + own_start : 0;
  const uint second_start = ranks.y < shape.rank_total ? pick(starts, second) + own_start : 0;
  const uint4 indices = uint4(first_start, first_start + pack_size, second_start, second_start + pack_size);
  const uint staged_rank = thread < rank_unit * tile_rows ? ranks.x : ranks.y;
  const bool is_staged = !is_idle && staged_rank < shape.rank_total;
  const uint4 places = tile.rows * shape.y_stride + first_column + column;

  Fetched factors = Fetched(weights, has_column ? indices : uint4(0));
  wait_for_earlier();
  // Nothing looks at these until the end, so nothing waits for them.
  ELEMENT.Stored earlier[2 * tile_rows] = {};
  if (has_column) {
    [ForceUnroll] for (uint row = 0; row < tile_rows; ++row) {
      earlier[row] = y.stored(places[row]);
      earlier[tile_rows + row] = y.stored(places[row] + (is_gated ? width : 0));
    }
  }
  float4 values = 0.0;
  float4 gated = 0.0;
  [loop] for (uint rank = 0; rank < shape.rank; rank += rank_unit) {
    if (rank > 0 && has_column) factors = Fetched(weights, indices + rank);
    if (thread < 2 * rank_unit * tile_rows) {
      const uint own = shape.sum_index(0, number, staged_rank + rank) + thread % (rank_unit * tile_rows);
      const uint own_squares = shape.sum_index(0, number, shape.rank_total) + thread % tile_rows;
      float2 total = 0.0;
      // Eight parts at a time, so that their loads are under way together.
      for (uint part = 0; is_staged && part < shape.part_count; part += 8) {
        [ForceUnroll] for (uint i = 0; i < 8; ++i) {
          const uint offset = shape.sum_index(min(part + i, shape.part_count - 1), 0, 0);
          const float2 term = float2(sums.at(offset + own), sums.at(offset + own_squares));
          total += part + i < shape.part_count ? term : float2(0.0);
        }
      }
      const bool norms = is_staged && shape.has_norm != 0;
      shrunk[thread] = total.x * shape.scale * (norms ? rsqrt(total.y / shape.depth + shape.epsilon) : 1.0);
    }
    GroupMemoryBarrierWithGroupSync();
    [ForceUnroll] for (uint i = 0; i < rank_unit; ++i) {
      [ForceUnroll] for (uint row = 0; row < tile_rows; ++row) {
        values[row] += factors.values(i / pack_size)[i % pack_size] * shrunk[i * tile_rows + row];
      }
    }
    if (is_gated) {
      [ForceUnroll] for (uint i = 0; i < rank_unit; ++i) {
        [ForceUnroll] for (uint row = 0; row < tile_rows; ++row) {
          gated[row] += factors.values(2 + i / pack_size)[i % pack_size] * shrunk[(rank_unit + i) * tile_rows + row];
        }
      }
    }
    GroupMemoryBarrierWithGroupSync();
  }

  [ForceUnroll] for (uint row = 0; row < tile_rows; ++row) {
    if (!has_column || row >= tile.row_count) continue;
    values[row] += ELEMENT.widen(earlier[row]);
    gated[row] += ELEMENT.widen(earlier[tile_rows + row]);
    if (is_gated) {
      result.set(tile.rows[row] * width + column, values[row] * logistic(values[row]) * gated[row]);
    } else {
      y.set(places[row], values[row]);
    }
  }
}
