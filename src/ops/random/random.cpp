#include "ingot/random.h"

#include "kernels/draw.h"
#include "ops/shared/launch.h"
#include "ops/shared/random_bits.h"

namespace ingot {

Random::Random(const Device& device, uint64_t seed)
    : state_(Tensor::from_ids(
          device, {4},
          std::array{static_cast<int32_t>(seed), static_cast<int32_t>(seed >> 32), 0, 0})) {}

RandomKey Random::next() const {
  const Device& device = state_.device();
  const Tensor words = Tensor::empty(device, {4}, DType::i32);
  launch_whole(device, plan(device, kernels::next_key, {state_.view(), words.view()}, 1));
  return {words};
}

Tensor random_normal(Shape shape, const RandomKey& key, float standard_deviation) {
  require_key("random_normal", key.words);
  const Device& device = key.words.device();
  Tensor y = Tensor::empty(device, std::move(shape));
  const int64_t count = y.element_count();
  launch_in_parts(device, {divide_up(count, 4)}, [&](const Part& quads) {
    const Range range = elements_of(quads[0], 4, count);
    return plan(device, kernels::draw_normal,
                {.count = u32(range.size()),
                 .first_quad = u32(quads[0].begin),
                 .deviation = standard_deviation,
                 .stream = key.stream,
                 .key = key.words.view(),
                 .y = y.view().reshape({count}).slice(0, range)},
                divide_up(quads[0].size(), group_size));
  });
  return y;
}

}  // namespace ingot
