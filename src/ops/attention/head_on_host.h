#pragma once

#include <algorithm>

#include "kernels/attention.h"
#include "ops/shared/gemm.h"
#include "ops/shared/random_bits.h"

namespace ingot::kernels {

/// As Head in head.slang.
struct HostHead {
  HostHead(const AttentionShape& whole, size_t index, const Input& example_positions)
      : shape(whole),
        batch(index / whole.head_count),
        head(index % whole.head_count),
        key_head(head / (whole.head_count / whole.key_head_count)),
        first_position(int64_t{whole.key_count} - whole.query_count),
        examples(elements<uint32_t>(example_positions)) {}

  int64_t first_key(int64_t query) const {
    const int64_t own = std::clamp<int64_t>(first_position + query, 0, shape.key_count);
    int64_t reach = shape.window != 0 ? std::min<int64_t>(own, shape.window - 1) : own;
    if (shape.reach_words > 0) reach = std::min<int64_t>(reach, reach_of(query)[0]);
    return own - reach;
  }

  const uint32_t* reach_of(int64_t query) const {
    return examples + (batch * shape.query_count + query) * shape.reach_words;
  }

  int64_t visible_keys(int64_t query) const {
    uint32_t ahead = shape.lookahead;
    if (shape.reach_words == 2) ahead = std::min(ahead, reach_of(query)[1]);
    const int64_t end = first_position + (shape.causal ? query + ahead + 1 : shape.query_count);
    return std::clamp<int64_t>(end, 0, shape.key_count);
  }

  /// From a whole pack, as dropout's bits are drawn.
  Range keys_seen_by(Range queries) const {
    return {first_key(queries.begin) / 8 * 8, visible_keys(queries.end - 1)};
  }

  Range queries_seeing(Range keys) const {
    int64_t begin = shape.causal ? std::max<int64_t>(keys.begin - first_position, 0) : 0;
    while (begin > 0 && visible_keys(begin - 1) > keys.begin) --begin;
    int64_t end = begin;
    while (end < shape.query_count && first_key(end) < keys.end) ++end;
    return {begin, end};
  }

  /// Counted from the first of `keys`.
  Range seen_among(Range keys, int64_t query) const {
    const int64_t end = std::clamp(visible_keys(query), keys.begin, keys.end);
    return {std::clamp(first_key(query), keys.begin, end) - keys.begin, end - keys.begin};
  }

  size_t width() const { return size_t{shape.head_count} * shape.head_size; }
  size_t key_width() const { return size_t{shape.key_head_count} * shape.head_size; }

  size_t statistic_index(size_t query) const {
    return (batch * shape.query_count + query) * shape.head_count + head;
  }

  HostMatrix rows(const Binding& x, size_t which, size_t batch_stride, size_t stride,
                  Range range) const {
    const size_t first = batch * batch_stride + range.begin * stride + which * shape.head_size;
    return {host_address(x) + first * size_of(x.dtype),
            x.dtype,
            static_cast<size_t>(range.size()),
            shape.head_size,
            stride,
            1};
  }
  HostMatrix queries(const Input& x, Range range) const {
    return rows(x, head, shape.query_batch_stride, shape.query_stride, range);
  }
  HostMatrix keys(const Input& x, Range range) const {
    return rows(x, key_head, shape.key_batch_stride, shape.key_stride, range);
  }
  HostMatrix values(const Input& x, Range range) const {
    return rows(x, key_head, shape.value_batch_stride, shape.value_stride, range);
  }
  HostMatrix outputs(const Input& x, Range range) const {
    return rows(x, head, shape.query_count * width(), width(), range);
  }

  /// `result` is dense, with a row for each of `range`.
  void store(const Output& y, size_t first, size_t stride, Range range, const float* result) const {
    for (int64_t row = range.begin; row < range.end; ++row, result += shape.head_size) {
      store_floats(y, first + row * stride, shape.head_size, result);
    }
  }
  void store_for_queries(const Output& y, size_t stride, Range range, const float* result) const {
    store(y, batch * shape.query_count * stride + head * shape.head_size, stride, range, result);
  }
  void store_for_keys(const Output& y, size_t stride, size_t column, Range range,
                      const float* result) const {
    store(y, batch * shape.key_count * stride + column + key_head * shape.head_size, stride, range,
          result);
  }

  void dropout_factors(const Input& key, size_t query, size_t from_key, float* factors,
                       size_t count) const {
    if (shape.dropout_threshold == 0) {
      std::fill_n(factors, count, 1.0F);
      return;
    }
    const size_t row =
        ((shape.first_batch + batch) * shape.head_count + head) * shape.query_count + query;
    RandomBits(key, shape.dropout_stream)
        .dropout_factors(from_key / 8, row, shape.dropout_threshold, factors, count);
  }

  const AttentionShape& shape;
  size_t batch;
  size_t head;
  size_t key_head;
  int64_t first_position;
  const uint32_t* examples;
};

}  // namespace ingot::kernels
