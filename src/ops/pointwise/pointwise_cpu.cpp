#include "kernels/pointwise.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shared/functions.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {
namespace {

using namespace scalar;

float value_of(Function function, float x) {
  if (function == Function::exponential) return std::exp(x);
  if (function == Function::sigmoid) return logistic(x);
  if (function == Function::softplus) return softplus(x);
  if (function == Function::tangent) return std::tanh(x);
  return 1 / std::sqrt(x);
}

float derivative_of(Function function, float x) {
  if (function == Function::exponential) return std::exp(x);
  if (function == Function::sigmoid) return logistic(x) * logistic(-x);
  if (function == Function::softplus) return logistic(x);
  if (function == Function::tangent) return 4 * logistic(2 * x) * logistic(-2 * x);
  return -0.5F / x / std::sqrt(x);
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
