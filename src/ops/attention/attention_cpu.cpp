// A task takes a band of one head's queries (or keys) against all the keys (or queries) that meet
// it.

#include <cmath>
#include <numbers>

#include "kernels/attention.h"
#include "kernels/attention_statistics.h"
#include "ops/attention/head_on_host.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

// Taller bands copy the other operand less often; shorter ones waste less under a causal mask.
constexpr size_t band_rows = 48;

/// Calls `task(index, band, scratch)` for each band of `own_count` rows of each of `head_count`.
template <typename Task>
void for_each_band(ThreadPool& threads, size_t head_count, size_t own_count, const Task& task) {
  const size_t band_count = (own_count + band_rows - 1) / band_rows;
  threads.for_each(band_count * head_count, 1, [&](size_t index, Scratch& scratch) {
    const size_t first = index % band_count * band_rows;
    const Range band{static_cast<int64_t>(first),
                     static_cast<int64_t>(std::min(first + band_rows, own_count))};
    task(index / band_count, band, scratch);
  });
}

float* dot_rows(const HostMatrix& a, const HostMatrix& b, Scratch& scratch) {
  float* products = scratch.floats(a.rows * b.rows);
  multiply_on_host(a, b, products, scratch);
  return products;
}

float* weigh_rows(const HostMatrix& weights, const HostMatrix& rows, Scratch& scratch) {
  return dot_rows(weights, rows.transposed(), scratch);
}

void zero_outside(float* row, Range kept, size_t width) {
  std::fill(row, row + kept.begin, 0.0F);
  std::fill(row + kept.end, row + width, 0.0F);
}

/// `[queries, keys]`: the weights of the values, and the gradients of the unscaled scores.
template <typename Arguments>
std::pair<HostMatrix, HostMatrix> differentiate(const Arguments& arguments, const HostHead& head,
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
    const Range seen = head.seen_among(keys, query);
    const float* statistics =
        elements<float>(arguments.statistics) + 2 * head.statistic_index(query);
    const float total = statistics[1];
    for (int64_t i = seen.begin; i < seen.end; ++i) weight[i] *= scale;
    simd::exp_shifted(weight + seen.begin, statistics[0] * std::numbers::ln2_v<float>,
                      weight + seen.begin, seen.size());
    head.dropout_factors(arguments.random_key, query, keys.begin, factors, seen.end);
    for (int64_t i = seen.begin; i < seen.end; ++i) {
      gradient[i] = weight[i] * (gradient[i] * factors[i] - total) * scale;
      weight[i] *= factors[i];
    }
    zero_outside(weight, seen, width);
    zero_outside(gradient, seen, width);
  }
  return {HostMatrix::of_floats(weights, queries.size(), width),
          HostMatrix::of_floats(gradients, queries.size(), width)};
}

}  // namespace

void run_on_host(const AttentionForward& arguments, ThreadPool& threads) {
  const AttentionShape& shape = arguments.shape;
  const auto attend = [&](size_t index, Range queries, Scratch& scratch) {
    const HostHead head(shape, index, arguments.examples);
    const Range keys = head.keys_seen_by(queries);
    const size_t width = keys.size();
    float* weights =
        dot_rows(head.queries(arguments.query, queries), head.keys(arguments.key, keys), scratch);
    float* factors = scratch.floats(width);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      float* weight = weights + (query - queries.begin) * width;
      const Range seen = head.seen_among(keys, query);
      const float scale = shape.scale;
      for (int64_t i = seen.begin; i < seen.end; ++i) weight[i] *= scale;
      float* visible = weight + seen.begin;
      const float maximum = simd::finite_maximum(visible, seen.size());
      const float sum = simd::exp_shifted(visible, maximum, visible, seen.size());
      const float reciprocal = sum == 0 ? 0 : 1 / sum;
      head.dropout_factors(arguments.random_key, query, keys.begin, factors, seen.end);
      for (int64_t i = seen.begin; i < seen.end; ++i) weight[i] *= factors[i] * reciprocal;
      zero_outside(weight, seen, width);
      elements<float>(arguments.log_sums)[head.statistic_index(query)] =
          sum == 0 ? 0 : maximum * std::numbers::log2e_v<float> + std::log2(sum);
    }
    head.store_for_queries(arguments.output, head.width(), queries,
                           weigh_rows(HostMatrix::of_floats(weights, queries.size(), width),
                                      head.values(arguments.value, keys), scratch));
  };
  for_each_band(threads, size_t{shape.batch_count} * shape.head_count, shape.query_count, attend);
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
  const auto task = [&](size_t index, Range queries, Scratch& scratch) {
    const HostHead head(shape, index, arguments.examples);
    const Range keys = head.keys_seen_by(queries);
    const HostMatrix gradients = differentiate(arguments, head, queries, keys, scratch).second;
    head.store_for_queries(arguments.gradient, arguments.gradient_stride, queries,
                           weigh_rows(gradients, head.keys(arguments.key, keys), scratch));
  };
  for_each_band(threads, size_t{shape.batch_count} * shape.head_count, shape.query_count, task);
}

void run_on_host(const AttentionKeyGradient& arguments, ThreadPool& threads) {
  const AttentionShape& shape = arguments.shape;
  const size_t sharing = shape.head_count / shape.key_head_count;
  const auto task = [&](size_t index, Range keys, Scratch& scratch) {
    HostHead head(shape, index * sharing, arguments.examples);
    const Range queries = head.queries_seeing(keys);
    const size_t count = keys.size() * shape.head_size;
    float* for_keys = scratch.floats(2 * count);
    float* for_values = for_keys + count;
    std::fill_n(for_keys, 2 * count, 0.0F);
    const auto add = [&](float* sums, const HostMatrix& weights, const HostMatrix& rows) {
      const float* terms = weigh_rows(weights.transposed(), rows, scratch);
      for (size_t i = 0; i < count; ++i) sums[i] += terms[i];
    };
    for (size_t member = 0; member < sharing && queries.size() > 0; ++member, ++head.head) {
      const Scratch::Scope scope(scratch);
      const auto [weights, gradients] = differentiate(arguments, head, queries, keys, scratch);
      add(for_keys, gradients, head.queries(arguments.query, queries));
      add(for_values, weights, head.outputs(arguments.upstream, queries));
    }
    head.store_for_keys(arguments.gradient, arguments.gradient_stride, 0, keys, for_keys);
    head.store_for_keys(arguments.gradient, arguments.gradient_stride, head.key_width(), keys,
                        for_values);
  };
  for_each_band(threads, size_t{shape.batch_count} * shape.key_head_count, shape.key_count, task);
}

}  // namespace ingot::kernels
