// A task takes a band of one head's queries (or keys) against all the keys (or queries) that meet
// it.

#include <cmath>
#include <numbers>

#include "kernels/attention.h"
#include "kernels/attention_statistics.h"
#include "ops/shared/gemm.h"
#include "ops/shared/random_bits.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

// Taller bands copy the other operand less often; shorter ones waste less under a causal mask.
constexpr size_t band_rows = 48;

/// As Head in head.slang.
struct Head {
  Head(const AttentionShape& whole, size_t index, const int32_t* position)
      : shape(whole),
        batch(index / whole.head_count),
        head(index % whole.head_count),
        first_position(position != nullptr ? *position
                                           : int64_t{whole.key_count} - whole.query_count) {}

  size_t visible_keys(size_t query) const {
    const int64_t end =
        first_position + (shape.causal ? static_cast<int64_t>(query) + 1 : shape.query_count);
    return std::clamp<int64_t>(end, 0, shape.key_count);
  }

  size_t width() const { return size_t{shape.head_count} * shape.head_size; }

  size_t statistic_index(size_t query) const {
    return (batch * shape.query_count + query) * shape.head_count + head;
  }

  HostMatrix rows(const Binding& x, size_t batch_stride, size_t stride, Range range) const {
    const size_t first = batch * batch_stride + range.begin * stride + head * shape.head_size;
    return {host_address(x) + first * size_of(x.dtype),
            x.dtype,
            static_cast<size_t>(range.size()),
            shape.head_size,
            stride,
            1};
  }
  HostMatrix queries(const Input& x, Range range) const {
    return rows(x, shape.query_batch_stride, shape.query_stride, range);
  }
  HostMatrix keys(const Input& x, Range range) const {
    return rows(x, shape.key_batch_stride, shape.key_stride, range);
  }
  HostMatrix values(const Input& x, Range range) const {
    return rows(x, shape.value_batch_stride, shape.value_stride, range);
  }
  HostMatrix outputs(const Input& x, Range range) const {
    return rows(x, shape.query_count * width(), width(), range);
  }

  /// Stores `weights` times `others` in rows `range` of a tensor with `count` rows to a batch.
  void store_product(const HostMatrix& weights, const HostMatrix& others, const Output& y,
                     size_t count, size_t stride, size_t column, Range range,
                     Scratch& scratch) const {
    float* result = scratch.floats(weights.rows * shape.head_size);
    multiply_on_host(weights, others.transposed(), result, scratch);
    for (int64_t row = range.begin; row < range.end; ++row, result += shape.head_size) {
      store_floats(y, (batch * count + row) * stride + column + head * shape.head_size,
                   shape.head_size, result);
    }
  }

  void dropout_factors(const Input& key, size_t query, size_t first_key, float* factors,
                       size_t count) const {
    if (shape.dropout_threshold == 0) {
      std::fill_n(factors, count, 1.0F);
      return;
    }
    const size_t row =
        ((shape.first_batch + batch) * shape.head_count + head) * shape.query_count + query;
    RandomBits(key, shape.dropout_stream)
        .dropout_factors(first_key / 8, row, shape.dropout_threshold, factors, count);
  }

  const AttentionShape& shape;
  size_t batch;
  size_t head;
  int64_t first_position;
};

/// Calls `task(head, band, scratch)` for each band of `own_count` rows.
template <typename Task>
void for_each_band(ThreadPool& threads, const AttentionShape& shape, size_t own_count,
                   const int32_t* position, const Task& task) {
  const size_t band_count = (own_count + band_rows - 1) / band_rows;
  threads.for_each(band_count * shape.batch_count * shape.head_count, 1,
                   [&](size_t index, Scratch& scratch) {
                     const size_t first = index % band_count * band_rows;
                     const Range band{static_cast<int64_t>(first),
                                      static_cast<int64_t>(std::min(first + band_rows, own_count))};
                     task(Head(shape, index / band_count, position), band, scratch);
                   });
}

Range keys_seen_by(const Head& head, Range queries) {
  return {0, static_cast<int64_t>(head.visible_keys(queries.end - 1))};
}

float* dot_rows(const HostMatrix& a, const HostMatrix& b, Scratch& scratch) {
  float* products = scratch.floats(a.rows * b.rows);
  multiply_on_host(a, b, products, scratch);
  return products;
}

/// `[queries, keys]`: the weights of the values, and the gradients of the unscaled scores.
template <typename Arguments>
std::pair<HostMatrix, HostMatrix> differentiate(const Arguments& arguments, const Head& head,
                                                Range queries, Range keys, Scratch& scratch) {
  const size_t width = keys.size();
  float* weights =
      dot_rows(head.queries(arguments.query, queries), head.keys(arguments.key, keys), scratch);
  float* gradients = dot_rows(head.outputs(arguments.upstream, queries),
                              head.values(arguments.value, keys), scratch);
  float* factors = scratch.floats(width);
  const float scale = head.shape.scale;
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    float* weight = weights + (query - queries.begin) * width;
    float* gradient = gradients + (query - queries.begin) * width;
    const size_t visible =
        std::clamp<int64_t>(head.visible_keys(query), keys.begin, keys.end) - keys.begin;
    const float* statistics =
        elements<float>(arguments.statistics) + 2 * head.statistic_index(query);
    const float total = statistics[1];
    for (size_t i = 0; i < visible; ++i) weight[i] *= scale;
    simd::exp_shifted(weight, statistics[0] * std::numbers::ln2_v<float>, weight, visible);
    head.dropout_factors(arguments.random_key, query, keys.begin, factors, visible);
    for (size_t i = 0; i < visible; ++i) {
      gradient[i] = weight[i] * (gradient[i] * factors[i] - total) * scale;
      weight[i] *= factors[i];
    }
    std::fill(weight + visible, weight + width, 0.0F);
    std::fill(gradient + visible, gradient + width, 0.0F);
  }
  return {HostMatrix::of_floats(weights, queries.size(), width),
          HostMatrix::of_floats(gradients, queries.size(), width)};
}

}  // namespace

void run_on_host(const AttentionForward& arguments, ThreadPool& threads) {
  const AttentionShape& shape = arguments.shape;
  const int32_t* position = elements<int32_t>(arguments.position);
  for_each_band(threads, shape, shape.query_count, position,
                [&](const Head& head, Range queries, Scratch& scratch) {
                  const Range keys = keys_seen_by(head, queries);
                  const size_t width = keys.size();
                  float* weights = dot_rows(head.queries(arguments.query, queries),
                                            head.keys(arguments.key, keys), scratch);
                  float* factors = scratch.floats(width);
                  for (int64_t query = queries.begin; query < queries.end; ++query) {
                    float* weight = weights + (query - queries.begin) * width;
                    const size_t visible = head.visible_keys(query);
                    const float scale = shape.scale;
                    for (size_t i = 0; i < visible; ++i) weight[i] *= scale;
                    const float maximum = simd::finite_maximum(weight, visible);
                    const float sum = simd::exp_shifted(weight, maximum, weight, visible);
                    const float reciprocal = sum == 0 ? 0 : 1 / sum;
                    head.dropout_factors(arguments.random_key, query, 0, factors, visible);
                    for (size_t i = 0; i < visible; ++i) weight[i] *= factors[i] * reciprocal;
                    std::fill(weight + visible, weight + width, 0.0F);
                    elements<float>(arguments.log_sums)[head.statistic_index(query)] =
                        sum == 0 ? 0 : maximum * std::numbers::log2e_v<float> + std::log2(sum);
                  }
                  head.store_product(HostMatrix::of_floats(weights, queries.size(), width),
                                     head.values(arguments.value, keys), arguments.output,
                                     shape.query_count, head.width(), 0, queries, scratch);
                });
}

void run_on_host(const AttentionStatistics& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  float* statistics = elements<float>(arguments.statistics);
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    statistics[2 * row] = elements<float>(arguments.log_sums)[row];
    statistics[2 * row + 1] =
        simd::dot(load_floats(arguments.output, row * width, width, scratch),
                  load_floats(arguments.upstream, row * width, width, scratch), width);
  });
}

void run_on_host(const AttentionQueryGradient& arguments, ThreadPool& threads) {
  const AttentionShape& shape = arguments.shape;
  for_each_band(
      threads, shape, shape.query_count, nullptr,
      [&](const Head& head, Range queries, Scratch& scratch) {
        const Range keys = keys_seen_by(head, queries);
        const HostMatrix gradients = differentiate(arguments, head, queries, keys, scratch).second;
        head.store_product(gradients, head.keys(arguments.key, keys), arguments.gradient,
                           shape.query_count, arguments.gradient_stride, 0, queries, scratch);
      });
}

void run_on_host(const AttentionKeyGradient& arguments, ThreadPool& threads) {
  const AttentionShape& shape = arguments.shape;
  for_each_band(
      threads, shape, shape.key_count, nullptr,
      [&](const Head& head, Range keys, Scratch& scratch) {
        const int64_t first_query =
            shape.causal ? std::max<int64_t>(keys.begin - head.first_position, 0) : 0;
        const Range queries{first_query, shape.query_count};
        const auto [weights, gradients] = differentiate(arguments, head, queries, keys, scratch);
        head.store_product(gradients.transposed(), head.queries(arguments.query, queries),
                           arguments.gradient, shape.key_count, arguments.gradient_stride, 0, keys,
                           scratch);
        head.store_product(weights.transposed(), head.outputs(arguments.upstream, queries),
                           arguments.gradient, shape.key_count, arguments.gradient_stride,
                           head.width(), keys, scratch);
      });
}

}  // namespace ingot::kernels
