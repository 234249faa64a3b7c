#include "ops/cache/move_units.h"

#include "kernels/move_units.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

void move(const Tensor& slots, const Tensor& numbers, const Tensor& packed, bool packs) {
  const int64_t count = numbers.element_count();
  const int64_t unit_words = packed.element_count() / count;
  launch_whole(slots.device(), plan(slots.device(), kernels::move_units,
                                    {u32(count), u32(unit_words), packs, numbers.view(),
                                     as_words(slots.view()), packed.view()},
                                    count * groups_for_packs(1, unit_words)));
}

}  // namespace

void pack_units(const Tensor& slots, const Tensor& numbers, const Tensor& packed) {
  move(slots, numbers, packed, true);
}

void unpack_units(const Tensor& slots, const Tensor& numbers, const Tensor& packed) {
  move(slots, numbers, packed, false);
}

}  // namespace ingot
