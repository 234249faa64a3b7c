#include <cmath>

#include "kernels/rope.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const RotateHeads& arguments, ThreadPool& threads) {
  const RopeShape& shape = arguments.shape;
  const size_t pairs = shape.pair_count;
  const size_t width = 2 * pairs * shape.head_count;
  const float* frequencies = elements<float>(arguments.frequencies);
  const auto rotate_token = [&](size_t token, Scratch& scratch) {
    const size_t batch = token / shape.time;
    const size_t step = token % shape.time;
    const double position =
        elements<int32_t>(arguments.positions)[batch * shape.position_batch_stride + step];
    float* cosines = scratch.floats(pairs);
    float* sines = scratch.floats(pairs);
    for (size_t i = 0; i < pairs; ++i) {
      const double angle = position * frequencies[i];
      cosines[i] = static_cast<float>(std::cos(angle)) * shape.amplitude;
      sines[i] = static_cast<float>(std::sin(angle)) * shape.amplitude * shape.direction;
    }

    const size_t index = batch * shape.batch_stride + step * width;
    const float* x = load_floats(arguments.x, index, width, scratch);
    float* y = room_for(arguments.y, index, width, scratch);
    for (size_t head = 0; head < width; head += 2 * pairs) {
      for (size_t i = 0; i < pairs; ++i) {
        const float first = x[head + i];
        const float second = x[head + pairs + i];
        y[head + i] = first * cosines[i] - second * sines[i];
        y[head + pairs + i] = second * cosines[i] + first * sines[i];
      }
    }
    store_floats(arguments.y, index, width, y);
  };
  threads.for_each(size_t{shape.batch_count} * shape.time, grain_for(width), rotate_token);
}

}  // namespace ingot::kernels
