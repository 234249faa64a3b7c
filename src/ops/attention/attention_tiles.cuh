#pragma once

// The pieces of attention_mma.cu. Each of a block's four warps owns 16 queries (or keys), which
// stay in registers, and the block walks over the others a tile at a time through shared memory.

#include "kernels/attention.h"
#include "kernels/constants/attention.h"
#include "kernels/constants/numbers.h"
#include "ops/shared/tensor_cores.cuh"

using ingot::kernels::AttentionShape;

constexpr uint thread_count = 128;
constexpr uint own_count = ingot::slang::attention::edge;
// Two tensors' tiles, twice over, within the 48 KiB that need no opting in.
constexpr uint other_count = 4096 / HEAD_SIZE;
using ingot::slang::numbers::lowest_float;

/// Padded, so that the rows of an 8 x 8 matrix fall in different banks.
struct alignas(16) Tile {
  ELEMENT rows[other_count][HEAD_SIZE + 8];
};

using OwnRows = uint[HEAD_SIZE / 16][4];
using Scores = float[other_count / 8][4];
using ResultRows = float[HEAD_SIZE / 8][4];

template <typename Element>
struct HeadRows {
  Element* first;
  uint stride;
  uint count;
};

/// As Head in head.slang, with the warp's place.
struct Head {
  AttentionShape shape;
  uint batch;
  uint head;  ///< Of the query.
  uint key_head;
  uint first_of_block;
  uint key_count;
  int first_position;
  const i32* examples;
  RandomBits random;

  __device__ Head(const AttentionShape& whole, bool owns_keys, const i32* example_positions,
                  const i32* key)
      : shape(whole),
        key_count(whole.key_count),
        first_position(whole.key_count - whole.query_count),
        examples(example_positions) {
    const uint tile_count =
        ((owns_keys ? key_count : shape.query_count) + own_count - 1) / own_count;
    const uint tile = group_index() % tile_count;
    const uint count = owns_keys ? shape.key_head_count : shape.head_count;
    const uint index = group_index() / tile_count % count;
    batch = group_index() / tile_count / count;
    head = owns_keys ? index * heads_per_key() : index;
    key_head = owns_keys ? index : index / heads_per_key();
    // Under a causal mask the last queries have the most work, so they start first.
    first_of_block = (owns_keys ? tile : tile_count - 1 - tile) * own_count;
    if (has_dropout()) random = {{uint(key[0]), uint(key[1])}, uint(key[2]), shape.dropout_stream};
  }

  __device__ bool exists() const { return batch < shape.batch_count; }
  __device__ uint first_of_warp() const { return first_of_block + threadIdx.x / 32 * 16; }
  /// The row of an accumulator's element `i`.
  __device__ uint own(uint i) const { return first_of_warp() + lane() / 4 + i / 2 * 8; }
  __device__ uint heads_per_key() const { return shape.head_count / shape.key_head_count; }
  __device__ uint width() const { return shape.head_count * HEAD_SIZE; }
  __device__ uint key_width() const { return shape.key_head_count * HEAD_SIZE; }
  __device__ float score_scale() const { return shape.scale * 1.44269504F; }

  template <typename Element>
  __device__ HeadRows<Element> rows(Element* data, uint which, uint batch_stride, uint stride,
                                    uint count) const {
    return {data + batch * batch_stride + which * HEAD_SIZE, stride, count};
  }
  template <typename Element>
  __device__ HeadRows<Element> dense_queries(Element* data, uint stride) const {
    return rows(data, head, shape.query_count * stride, stride, shape.query_count);
  }
  __device__ HeadRows<ELEMENT> dense_keys(ELEMENT* data, uint stride) const {
    return rows(data, key_head, key_count * stride, stride, key_count);
  }
  __device__ auto queries(Input<ELEMENT> x) const {
    return rows(x.data, head, shape.query_batch_stride, shape.query_stride, shape.query_count);
  }
  __device__ auto keys(Input<ELEMENT> x) const {
    return rows(x.data, key_head, shape.key_batch_stride, shape.key_stride, key_count);
  }
  __device__ auto values(Input<ELEMENT> x) const {
    return rows(x.data, key_head, shape.value_batch_stride, shape.value_stride, key_count);
  }

  __device__ uint statistic_index(uint query) const {
    return (batch * shape.query_count + query) * shape.head_count + head;
  }

  __device__ const i32* reach_of(uint query) const {
    const uint row = min(query, shape.query_count - 1);
    return examples + (batch * shape.query_count + row) * shape.reach_words;
  }

  __device__ uint visible_keys(uint query) const {
    if (!shape.causal) return key_count;
    uint ahead = shape.lookahead;
    if (shape.reach_words == 2) ahead = min(ahead, uint(reach_of(query)[1]));
    return min(uint(max(first_position + int(query + ahead) + 1, 0)), key_count);
  }

  __device__ uint first_query_seeing(uint key) const {
    uint high = shape.causal ? max(int(key) - first_position, 0) : 0;
    uint low = shape.lookahead != 0 ? 0 : high;
    while (low < high) {
      const uint middle = (low + high) / 2;
      if (visible_keys(middle) <= key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  __device__ bool hides_early_keys() const { return (shape.window | shape.reach_words) != 0; }

  /// Only where `hides_early_keys`.
  __device__ uint first_key(uint query) const {
    const uint row = min(query, shape.query_count - 1);
    const uint last = max(first_position + int(row), 0);
    uint reach = shape.window != 0 ? min(last, shape.window - 1) : last;
    if (shape.reach_words != 0) reach = min(reach, uint(reach_of(row)[0]));
    return last - reach;
  }

  __device__ uint first_query_past(uint end) const {
    uint low = hides_early_keys() ? 0 : shape.query_count;
    uint high = shape.query_count;
    while (low < high) {
      const uint middle = (low + high) / 2;
      if (first_key(middle) < end) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  __device__ bool has_dropout() const { return shape.dropout_threshold != 0; }
  __device__ float kept_factor() const { return 65536.0F / float(65536 - shape.dropout_threshold); }

  __device__ uint kept_bits(uint query, uint key) const {
    const uint row =
        ((shape.first_batch + batch) * shape.head_count + head) * shape.query_count + query;
    return random.kept_bits(key / 8, row, shape.dropout_threshold);
  }
};

/// The column of element `i` of accumulator `j`.
__device__ inline uint other_of(uint j, uint i) { return 8 * j + 2 * (lane() % 4) + i % 2; }

/// Calls `visit(j, i)` for each element of `Scores`.
template <typename Visit>
__device__ void for_each_score(Visit visit) {
#pragma unroll
  for (uint j = 0; j < other_count / 8; ++j) {
#pragma unroll
    for (uint i = 0; i < 4; ++i) visit(j, i);
  }
}

/// Which of a warp's scores dropout keeps, where it owns queries. Each lane draws for one row and
/// half of the keys, and hands the bits to the lanes that hold those scores.
struct KeptByQuery {
  uint words[2][2] = {{~0U, ~0U}, {~0U, ~0U}};

  __device__ KeptByQuery(const Head& head, uint first_key) {
    if (!head.has_dropout()) return;
    uint drawn = 0;
#pragma unroll
    for (uint key = 0; key < other_count / 2; key += 8) {
      drawn |= head.kept_bits(head.first_of_warp() + lane() % 16,
                              first_key + lane() / 16 * other_count / 2 + key)
               << key;
    }
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      words[i / 2][i % 2] = __shfl_sync(whole_warp, drawn, lane() / 4 + 8 * i) >> 2 * (lane() % 4);
    }
  }

  __device__ bool operator()(uint j, uint i) const {
    constexpr uint per_half = other_count / 16;
    return words[j / per_half][i / 2] >> (j % per_half * 8 + i % 2) & 1;
  }
};

/// The same where it owns keys. Each lane draws for two queries.
struct KeptByKey {
  uint words[other_count / 8];

  __device__ KeptByKey(const Head& head, uint first_query) {
    uint drawn = ~0U;
    if (head.has_dropout()) {
      drawn = 0;
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        drawn |= head.kept_bits(first_query + 2 * lane() + i % 2, head.first_of_warp() + i / 2 * 8)
                 << 8 * i;
      }
    }
#pragma unroll
    for (uint j = 0; j < other_count / 8; ++j) {
      words[j] = __shfl_sync(whole_warp, drawn, 4 * j + lane() % 4) >> lane() / 4;
    }
  }

  __device__ bool operator()(uint j, uint i) const { return words[j] >> 8 * i & 1; }
};

__device__ inline void start_staging(Tile& tile, HeadRows<const ELEMENT> rows, uint first_row) {
  constexpr uint row_packs = HEAD_SIZE / 8;
#pragma unroll
  for (uint first = 0; first < other_count; first += thread_count / row_packs) {
    const uint row = first + threadIdx.x / row_packs;
    const uint column = threadIdx.x % row_packs * 8;
    const bool exists = first_row + row < rows.count;
    start_copy<16>(&tile.rows[row][column],
                   rows.first + (exists ? (first_row + row) * rows.stride + column : 0), exists);
  }
}

__device__ inline void load_own(OwnRows& own, const Head& head, HeadRows<const ELEMENT> rows) {
#pragma unroll
  for (uint i = 0; i < 4; ++i) {
    const uint row = head.own(i % 2 * 2);
    const auto* pairs =
        reinterpret_cast<const uint*>(rows.first + row * rows.stride) + i / 2 * 4 + lane() % 4;
#pragma unroll
    for (uint d = 0; d < HEAD_SIZE / 16; ++d) own[d][i] = row < rows.count ? pairs[8 * d] : 0;
  }
}

/// Adds the dot products of the own rows with the tile's.
__device__ inline void dot_rows(Scores& scores, const OwnRows& own, const Tile& tile) {
#pragma unroll
  for (uint d = 0; d < HEAD_SIZE / 16; ++d) {
#pragma unroll
    for (uint j = 0; j < other_count / 8; j += 2) {
      uint b[4];
      load_matrices<false>(b,
                           &tile.rows[8 * j + lane() % 8 + lane() / 16 * 8][16 * d + (lane() & 8)]);
      ELEMENT::multiply_add(scores[j], own[d], b[0], b[1]);
      ELEMENT::multiply_add(scores[j + 1], own[d], b[2], b[3]);
    }
  }
}

/// Adds the tile's rows, weighted for each own row.
__device__ inline void weigh_rows(ResultRows& result, const Scores& weights, const Tile& tile) {
#pragma unroll
  for (uint j = 0; j < other_count / 8; j += 2) {
    uint a[4];
#pragma unroll
    for (uint i = 0; i < 4; ++i)
      a[i] = ELEMENT::pack(weights[j + i / 2][i % 2 * 2], weights[j + i / 2][i % 2 * 2 + 1]);
#pragma unroll
    for (uint d = 0; d < HEAD_SIZE / 8; d += 2) {
      uint b[4];
      load_matrices<true>(b, &tile.rows[8 * j + lane() % 16][8 * d + lane() / 16 * 8]);
      ELEMENT::multiply_add(result[d], a, b[0], b[1]);
      ELEMENT::multiply_add(result[d + 1], a, b[2], b[3]);
    }
  }
}

/// The factors are for a lane's upper and lower row.
__device__ inline void store_rows(HeadRows<ELEMENT> rows, const Head& head,
                                  const ResultRows& result, float upper_factor,
                                  float lower_factor) {
#pragma unroll
  for (uint i = 0; i < 4; i += 2) {
    if (head.own(i) >= rows.count) continue;
    const float factor = i == 0 ? upper_factor : lower_factor;
    auto* pairs = reinterpret_cast<uint*>(rows.first + head.own(i) * rows.stride) + lane() % 4;
#pragma unroll
    for (uint d = 0; d < HEAD_SIZE / 8; ++d)
      pairs[4 * d] = ELEMENT::pack(result[d][i] * factor, result[d][i + 1] * factor);
  }
}
