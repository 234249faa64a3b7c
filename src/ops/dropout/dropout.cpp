#include "kernels/dropout.h"

#include "ingot/autograd.h"
#include "ops/shared/random_bits.h"
#include "ops/shared/rows.h"

namespace ingot {

Tensor dropout(const Tensor& x, float probability, const RandomKey& key) {
  require_floating("dropout", x);
  const uint32_t threshold = dropout_threshold("dropout", probability);
  if (threshold == 0) return x;
  require_key("dropout", key.words);
  require_same_device("dropout", x, {key.words});

  const View input = as_flat(x);
  const View output = View::allocate(x.device(), input.shape, x.dtype());
  const int64_t count = x.element_count();
  launch_in_parts(x.device(), {divide_up(count, pack_size)}, [&](const Part& packs) {
    const Range range = elements_of(packs[0], pack_size, count);
    return plan(x.device(), kernels::dropout,
                {.count = u32(range.size()),
                 .first_pack = u32(packs[0].begin),
                 .threshold = threshold,
                 .stream = key.stream,
                 .key = key.words.view(),
                 .x = input.slice(0, range),
                 .y = output.slice(0, range)},
                groups_for_packs(1, range.size()));
  });
  Tensor y(output.reshape(x.shape()));
  // The key gives the same mask again, so none is stored.
  record(y, {x}, [=](const Tensor& dy) { return Gradients{dropout(dy, probability, key)}; });
  return y;
}

}  // namespace ingot
