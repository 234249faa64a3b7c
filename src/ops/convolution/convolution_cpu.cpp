#include "kernels/convolution.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {
namespace {

/// As Channels in convolution.slang, for whole rows. Each result is a new row in scratch memory.
template <typename Arguments>
struct WholeRows {
  const Arguments& arguments;
  Scratch& scratch;
  const ConvolutionShape& shape = arguments.shape;
  size_t width = shape.width;

  const float* third(size_t row, size_t which) const {
    if (!shape.is_gated && which < 2) return filled(1);
    return load_floats(arguments.projected, (shape.is_gated ? 3 * row + which : row) * width, width,
                       scratch);
  }
  const float* upstream(size_t row) const {
    return load_floats(arguments.dy, row * width, width, scratch);
  }
  const float* product(const float* a, const float* b) const {
    float* result = scratch.floats(width);
    for (size_t i = 0; i < width; ++i) result[i] = a[i] * b[i];
    return result;
  }
  const float* gated_input(size_t row) const { return product(third(row, 0), third(row, 2)); }
  const float* gated_upstream(size_t row) const { return product(third(row, 1), upstream(row)); }

  float* filled(float value) const {
    float* result = scratch.floats(width);
    std::fill_n(result, width, value);
    return result;
  }

  void add_tap(float* sum, size_t delay, const float* values) const {
    const float* tap = elements<float>(arguments.weight) + (shape.tap_count - 1 - delay) * width;
    for (size_t i = 0; i < width; ++i) sum[i] += tap[i] * values[i];
  }

  size_t reach(size_t row) const {
    const size_t most = std::min<size_t>(row % shape.time, shape.tap_count - 1);
    return shape.has_examples ? std::min<size_t>(most, elements<uint32_t>(arguments.examples)[row])
                              : most;
  }
};

}  // namespace

void run_on_host(const Convolve& arguments, ThreadPool& threads) {
  const ConvolutionShape& shape = arguments.shape;
  const size_t width = shape.width;
  const auto task = [&](size_t row, Scratch& scratch) {
    const WholeRows<Convolve> rows{arguments, scratch};
    const auto store = [&](size_t place, const float* a, const float* b) {
      store_floats(arguments.result, place * width, width, rows.product(a, b));
    };
    float* sum = rows.filled(0);
    if (shape.has_bias) copy_floats(arguments.bias, 0, width, sum);
    for (size_t delay = 0; delay <= rows.reach(row); ++delay) {
      rows.add_tap(sum, delay, rows.gated_input(row - delay));
    }
    if (!arguments.has_dy) return store(row, sum, rows.third(row, 1));

    float* back = rows.filled(0);
    const size_t later = std::min<size_t>(shape.tap_count, shape.time - row % shape.time);
    for (size_t delay = 0; delay < later; ++delay) {
      if (delay > rows.reach(row + delay)) continue;
      rows.add_tap(back, delay, rows.gated_upstream(row + delay));
    }
    if (!shape.is_gated) return store_floats(arguments.result, row * width, width, back);
    store(3 * row, back, rows.third(row, 2));
    store(3 * row + 1, sum, rows.upstream(row));
    store(3 * row + 2, back, rows.third(row, 0));
  };
  threads.for_each(size_t{shape.batch_count} * shape.time, grain_for(width), task);
}

void run_on_host(const SumTapGradients& arguments, ThreadPool& threads) {
  const ConvolutionShape& shape = arguments.shape;
  const size_t width = shape.width;
  const size_t length = arguments.segment_length;
  const size_t segment_count = (shape.time + length - 1) / length;
  threads.for_each(shape.batch_count * segment_count, 1, [&](size_t segment, Scratch& scratch) {
    const WholeRows<SumTapGradients> rows{arguments, scratch};
    float* sums = elements<float>(arguments.sums) + segment * (shape.tap_count + 1) * width;
    std::fill_n(sums, (shape.tap_count + 1) * width, 0.0F);
    const auto add = [&](size_t tap, const float* terms) {
      for (size_t i = 0; i < width; ++i) sums[tap * width + i] += terms[i];
    };
    const size_t first = segment % segment_count * length;
    for (size_t step = first; step < std::min<size_t>(first + length, shape.time); ++step) {
      const Scratch::Scope scope(scratch);
      const size_t row = segment / segment_count * shape.time + step;
      const float* upstream = rows.gated_upstream(row);
      add(shape.tap_count, upstream);
      for (size_t delay = 0; delay <= rows.reach(row); ++delay) {
        add(shape.tap_count - 1 - delay, rows.product(upstream, rows.gated_input(row - delay)));
      }
    }
  });
}

}  // namespace ingot::kernels
