#include "kernels/cache_convolution.h"
#include "ops/cache/cache.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

/// Some neighbouring channels of one run.
void convolve(const ConvolveInCache& arguments, const StateRun& run, size_t first, size_t count,
              Scratch& scratch) {
  const CachedConvolution& shape = arguments.shape;
  const size_t taps = shape.tap_count;
  const auto in_slot = [&](size_t slot, size_t age) {
    return elements<float>(arguments.states) + slot * shape.slot_floats + age * shape.width + first;
  };
  // The inputs that the taps meet, in a ring.
  float* window = scratch.floats(taps * count);
  size_t oldest = 0;
  const auto input = [&](size_t age) { return window + (oldest + age) % taps * count; };
  std::fill_n(window, taps * count, 0);
  for (size_t age = 0; run.source != 0 && age + 1 < taps; ++age)
    std::copy_n(in_slot(run.source, age), count, input(age));
  const float* by_channel = elements<float>(arguments.weight) + first * taps;
  float* by_tap = scratch.floats(taps * count);
  for (size_t i = 0; i < count; ++i) {
    for (size_t tap = 0; tap < taps; ++tap) by_tap[tap * count + i] = by_channel[i * taps + tap];
  }

  for (size_t row = run.first_row; row < size_t{run.first_row} + run.length; ++row) {
    const Scratch::Scope scope(scratch);
    const auto third = [&](size_t which) {
      return load_floats(arguments.projected, row * shape.stride + which * shape.width + first,
                         count, scratch);
    };
    float* latest = input(taps - 1);
    std::copy_n(third(0), count, latest);
    if (shape.is_gated) std::transform(latest, latest + count, third(2), latest, std::multiplies{});

    float* sums = scratch.floats(count);
    std::fill_n(sums, count, 0);
    if (shape.has_bias) copy_floats(arguments.bias, first, count, sums);
    for (size_t tap = taps; tap-- > 0;) {
      const float* inputs = input(tap);
      for (size_t i = 0; i < count; ++i) sums[i] += by_tap[tap * count + i] * inputs[i];
    }
    if (shape.is_gated) {
      std::transform(sums, sums + count, third(1), sums, std::multiplies{});
    } else {
      simd::gate_by_silu(sums, nullptr, sums, count);
    }
    store_floats(arguments.y, row * shape.width + first, count, sums);
    ++oldest;
  }
  for (size_t age = 0; age + 1 < taps; ++age) {
    std::copy_n(input(age), count, in_slot(run.destination, age));
  }
}

}  // namespace

void run_on_host(const ConvolveInCache& arguments, ThreadPool& threads) {
  const CachedConvolution& shape = arguments.shape;
  // Wide strips read memory faster, but a single long run should keep every thread busy.
  const size_t strip_width =
      std::clamp<size_t>(shape.width / threads.thread_count() / 256, 1, 4) * 128;
  const size_t strip_count = (shape.width + strip_width - 1) / strip_width;
  const size_t grain = grain_for(strip_width * shape.row_count / shape.run_count);
  threads.for_each(shape.run_count * strip_count, grain, [&](size_t task, Scratch& scratch) {
    const StateRun& run = elements<StateRun>(arguments.runs)[task / strip_count];
    const size_t first = task % strip_count * strip_width;
    if (run.length > 0)
      convolve(arguments, run, first, std::min(strip_width, shape.width - first), scratch);
  });
}

}  // namespace ingot::kernels
