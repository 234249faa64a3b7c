#include <cmath>
#include <limits>

#include "kernels/cross_entropy.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

}  // namespace

void run_on_host(const ScoreLogits& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const int32_t target = elements<int32_t>(arguments.targets)[row];
    float* scores = elements<float>(arguments.scores) + 4 * row;
    std::fill_n(scores, 4, 0.0F);
    if (target == arguments.ignored) return;
    scores[2] = 1;
    if (static_cast<uint32_t>(target) >= width) {
      scores[0] = not_a_number;
      return;
    }
    const float* logits = load_floats(arguments.logits, row * arguments.stride, width, scratch);
    const float maximum = simd::finite_maximum(logits, width);
    const float sum = simd::exp_shifted(logits, maximum, scratch.floats(width), width);
    const float log_sum = sum == 0 ? 0 : std::log(sum);
    scores[0] = log_sum - (logits[target] - maximum);
    scores[1] = logits[target] == maximum && simd::finite_maximum(logits, target) < maximum;
    scores[3] = maximum + log_sum;
  });
}

void run_on_host(const ScoreLogitsBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const int32_t target = elements<int32_t>(arguments.targets)[row];
    float* gradients = scratch.floats(width);
    if (static_cast<uint32_t>(target) >= width) {
      std::fill_n(gradients, width, target == arguments.ignored ? 0 : not_a_number);
    } else {
      const float* logits = load_floats(arguments.logits, row * arguments.stride, width, scratch);
      simd::exp_shifted(logits, elements<float>(arguments.scores)[4 * row + 3], gradients, width);
      gradients[target] -= 1;
      const float upstream = elements<float>(arguments.loss_gradients)[row];
      for (size_t i = 0; i < width; ++i) gradients[i] *= upstream;
    }
    store_floats(arguments.gradients, row * arguments.gradient_stride, width, gradients);
  });
}

}  // namespace ingot::kernels
