#include "kernels/constants/clamped.h"
#include "kernels/swiglu.h"
#include "ops/shared/functions.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

constexpr float limit = slang::clamped::clamp_limit;
constexpr float steepness = slang::clamped::gate_steepness;

/// As the kernel's results. `dy` may be null.
void gate_with_clamps(const float* gate, const float* up, const float* dy, size_t count,
                      float* result, float* up_gradient) {
  for (size_t i = 0; i < count; ++i) {
    const float x = std::min(gate[i], limit);
    const float share = scalar::logistic(steepness * x);
    const float other = std::clamp(up[i], -limit, limit) + 1;
    if (dy == nullptr) {
      result[i] = x * share * other;
      continue;
    }
    result[i] = gate[i] <= limit ? dy[i] * other * share * (1 + steepness * x * (1 - share)) : 0;
    up_gradient[i] = std::abs(up[i]) <= limit ? dy[i] * x * share : 0;
  }
}

}  // namespace

void run_on_host(const GateBySilu& arguments, ThreadPool& threads) {
  const Run::Four operands{0, 0, arguments.stride, 1};
  const Run::Four dense{0, 0, arguments.width, 1};
  for_each_run(threads, {1, 1, arguments.row_count, arguments.width}, [&](const Run& run) {
    const size_t count = run.count;
    const float* gate = run.load(arguments.gate, operands);
    const float* up = run.load(arguments.up, operands);
    float* result = run.scratch.floats(count);
    if (arguments.clamps) {
      const float* dy = arguments.has_dy ? run.load(arguments.dy, dense) : nullptr;
      float* up_gradient = run.scratch.floats(count);
      gate_with_clamps(gate, up, dy, count, result, up_gradient);
      if (dy != nullptr) run.store(arguments.up_gradient, up_gradient, dense);
    } else if (arguments.has_dy) {
      float* sigmoid = run.scratch.floats(count);
      for (size_t i = 0; i < count; ++i) sigmoid[i] = -gate[i];
      simd::exp_shifted(sigmoid, 0, sigmoid, count);
      for (size_t i = 0; i < count; ++i) sigmoid[i] = 1 / (1 + sigmoid[i]);

      const float* dy = run.load(arguments.dy, dense);
      for (size_t i = 0; i < count; ++i) result[i] = dy[i] * gate[i] * sigmoid[i];
      run.store(arguments.up_gradient, result, dense);
      for (size_t i = 0; i < count; ++i) {
        result[i] = dy[i] * up[i] * sigmoid[i] * (1 + gate[i] * (1 - sigmoid[i]));
      }
    } else {
      simd::gate_by_silu(gate, up, result, count);
    }
    run.store(arguments.result, result, dense);
  });
}

}  // namespace ingot::kernels
