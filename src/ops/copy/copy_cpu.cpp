#include "kernels/copy.h"
#include "kernels/copy_flat.h"
#include "kernels/fill.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const Copy& arguments, ThreadPool& threads) {
  const auto& [shape, x_strides, y_strides, x, y] = arguments;
  for_each_run(threads, shape, [&](const Run& run) {
    if (is_floating(x.dtype)) return run.store(y, run.load(x, x_strides), y_strides);
    const int32_t* from = elements<int32_t>(x) + run.index(x_strides);
    int32_t* to = elements<int32_t>(y) + run.index(y_strides);
    for (size_t i = 0; i < run.count; ++i) to[i * y_strides[3]] = from[i * x_strides[3]];
  });
}

void run_on_host(const Fill& arguments, ThreadPool& threads) {
  std::array<float, run_length> values{};
  values.fill(arguments.value);
  for_each_flat_run(threads, arguments.count,
                    [&](const Run& run) { run.store(arguments.y, values.data()); });
}

void run_on_host(const CopyFlat& arguments, ThreadPool& threads) {
  for_each_flat_run(threads, arguments.count,
                    [&](const Run& run) { run.store(arguments.y, run.load(arguments.x)); });
}

}  // namespace ingot::kernels
