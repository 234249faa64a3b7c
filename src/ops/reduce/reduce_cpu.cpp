#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/reduce.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

float larger(float a, float b) { return a > b || std::isnan(a) ? a : b; }

float reduce_run(Reduction reduction, const float* x, size_t count) {
  if (reduction == Reduction::sum) return simd::sum(x, count);
  if (reduction == Reduction::sum_of_squares) return simd::dot(x, x, count);
  return std::accumulate(x, x + count, minus_infinity, larger);
}

void include(Reduction reduction, float* results, const float* x, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (reduction == Reduction::maximum) {
      results[i] = larger(results[i], x[i]);
    } else {
      results[i] += reduction == Reduction::sum ? x[i] : x[i] * x[i];
    }
  }
}

}  // namespace

void run_on_host(const ReduceRows& arguments, ThreadPool& threads) {
  const auto& [chunks, rows, x, y] = arguments;
  threads.for_each(rows.count, grain_for(rows.width), [&](size_t row, Scratch& scratch) {
    const size_t outer = row / chunks.chunk_count;
    const size_t chunk = row % chunks.chunk_count;
    const size_t first = chunk * chunks.chunk_length;
    const size_t count = std::min<size_t>(rows.width, chunks.length - first);
    const float* values = load_floats(x, outer * chunks.x_outer_stride + first, count, scratch);
    elements<float>(y)[outer * chunks.y_outer_stride + chunk * chunks.y_stride] =
        chunks.scale * reduce_run(static_cast<Reduction>(chunks.reduction), values, count);
  });
}

void run_on_host(const ReduceColumns& arguments, ThreadPool& threads) {
  const auto& [chunks, x, y] = arguments;
  const auto reduction = static_cast<Reduction>(chunks.reduction);
  const Run::Four shape{1, chunks.outer_count, chunks.chunk_count, chunks.inner_count};
  for_each_run(threads, shape, [&](const Run& run) {
    float* results = run.scratch.floats(run.count);
    std::fill_n(results, run.count, reduction == Reduction::maximum ? minus_infinity : 0);
    const size_t start = run.index({0, chunks.x_outer_stride, 0, 1});
    const size_t first = size_t{run.position[2]} * chunks.chunk_length;
    const size_t end = std::min<size_t>(chunks.length, first + chunks.chunk_length);
    for (size_t row = first; row < end; ++row) {
      const Scratch::Scope scope(run.scratch);
      include(reduction, results,
              load_floats(x, start + row * chunks.x_stride, run.count, run.scratch), run.count);
    }
    for (size_t i = 0; i < run.count; ++i) results[i] *= chunks.scale;
    run.store(y, results, {0, chunks.y_outer_stride, chunks.y_stride, 1});
  });
}

}  // namespace ingot::kernels
