#include <numbers>

#include "kernels/draw.h"
#include "ops/shared/random_bits.h"

namespace ingot::kernels {

void run_on_host(const NextKey& arguments, ThreadPool& /*threads*/) {
  auto* state = elements<uint32_t>(arguments.state);
  std::copy_n(state, 4, elements<uint32_t>(arguments.key));
  ++state[2];
}

void run_on_host(const DrawNormal& arguments, ThreadPool& threads) {
  const RandomBits random(arguments.key, arguments.stream);
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    float* y = run.scratch.floats(run_length);
    for (size_t first = 0; first < run.count; first += 4) {
      const PhiloxWords bits = random.at(arguments.first_quad + (run.position[3] + first) / 4, 0);
      for (const size_t i : {0, 2}) {
        const float uniform = static_cast<float>((bits[i] >> 8) + 1) * 0x1p-24F;
        const float turn = static_cast<float>(bits[i + 1] >> 8) * 0x1p-24F - 0.5F;
        const float radius = arguments.deviation * std::sqrt(-2 * std::log(uniform));
        y[first + i] = radius * std::cos(2 * std::numbers::pi_v<float> * turn);
        y[first + i + 1] = radius * std::sin(2 * std::numbers::pi_v<float> * turn);
      }
    }
    run.store(arguments.y, y);
  });
}

}  // namespace ingot::kernels
