#include "kernels/dropout.h"
#include "ops/shared/random_bits.h"

namespace ingot::kernels {

void run_on_host(const Dropout& arguments, ThreadPool& threads) {
  const RandomBits random(arguments.key, arguments.stream);
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* x = run.load(arguments.x);
    float* y = run.scratch.floats(run.count);
    random.dropout_factors(arguments.first_pack + run.position[3] / 8, 0, arguments.threshold, y,
                           run.count);
    for (size_t i = 0; i < run.count; ++i) y[i] *= x[i];
    run.store(arguments.y, y);
  });
}

}  // namespace ingot::kernels
