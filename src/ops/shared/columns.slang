// Reductions down columns. A group takes 128 columns, and its threads share 16 rows at a time.

__exported import combine;
__exported import memory;

static const uint row_lanes = 16;
static const uint group_columns = group_size / row_lanes * pack_size;

static const uint batched_rows = 4;

/// A whole pack, where `is_aligned`.
Pack load_aligned<E : IElement>(Input<E> x, uint index) {
  if (E.size_bytes == 2) return widen_words<E>(x.words(index));
  return Pack(asfloat(x.words(index)), asfloat(x.words(index + 4)));
}

groupshared float partial_columns[row_lanes][group_columns];

uint first_row(uint thread) { return thread / (group_size / row_lanes); }
uint column_in_group(uint thread) { return thread % (group_size / row_lanes) * pack_size; }

/// Thread i, below `group_columns`, gets the result of the group's column i.
float reduce_columns_of_group<How : ICombine>(Pack pack, uint thread) {
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    partial_columns[first_row(thread)][column_in_group(thread) + i] = pack[i];
  }
  GroupMemoryBarrierWithGroupSync();
  float result = How.identity();
  if (thread < group_columns) {
    for (uint row = 0; row < row_lanes; ++row) {
      result = How.combine(result, partial_columns[row][thread]);
    }
  }
  GroupMemoryBarrierWithGroupSync();
  return result;
}
