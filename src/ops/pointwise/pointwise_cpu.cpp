#include "kernels/constants/clamped.h"
#include "kernels/pointwise.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shared/functions.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {
namespace {

using namespace scalar;

using slang::clamped::gate_steepness;
constexpr float limit = slang::clamped::clamp_limit;

float value_of(Function function, float x) {
  if (function == Function::exponential) return std::exp(x);
  if (function == Function::sigmoid) return logistic(x);
  if (function == Function::softplus) return softplus(x);
  if (function == Function::tangent) return std::tanh(x);
  if (function == Function::inverse_root) return 1 / std::sqrt(x);
  if (function == Function::clamped_up) return std::clamp(x, -limit, limit) + 1;
  return std::min(x, limit) * logistic(gate_steepness * std::min(x, limit));
}

float derivative_of(Function function, float x) {
  if (function == Function::exponential) return std::exp(x);
  if (function == Function::sigmoid) return logistic(x) * logistic(-x);
  if (function == Function::softplus) return logistic(x);
  if (function == Function::tangent) return 4 * logistic(2 * x) * logistic(-2 * x);
  if (function == Function::inverse_root) return -0.5F / x / std::sqrt(x);
  if (function == Function::clamped_up) return std::abs(x) <= limit ? 1 : 0;
  const float gate = logistic(gate_steepness * x);
  return x <= limit ? gate * (1 + gate_steepness * x * (1 - gate)) : 0;
}

}  // namespace

void run_on_host(const ApplyFunction& arguments, ThreadPool& threads) {
  const auto function = static_cast<Function>(arguments.function);
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* x = run.load(arguments.x);
    const float* dy = arguments.has_dy ? run.load(arguments.dy) : nullptr;
    float* result = run.scratch.floats(run.count);
    for (size_t i = 0; i < run.count; ++i) {
      result[i] = dy != nullptr ? dy[i] * derivative_of(function, x[i]) : value_of(function, x[i]);
    }
    run.store(arguments.result, result);
  });
}

}  // namespace ingot::kernels
