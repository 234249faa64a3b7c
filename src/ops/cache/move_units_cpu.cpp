#include "kernels/move_units.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const MoveUnits& arguments, ThreadPool& threads) {
  const size_t length = arguments.unit_words;
  threads.for_each(arguments.unit_count, grain_for(length), [&](size_t unit, Scratch&) {
    const int32_t number = elements<int32_t>(arguments.numbers)[unit];
    if (number == 0) return;
    int32_t* slot = elements<int32_t>(arguments.slots) + number * length;
    int32_t* packed = elements<int32_t>(arguments.packed) + unit * length;
    arguments.packs ? std::copy_n(slot, length, packed) : std::copy_n(packed, length, slot);
  });
}

}  // namespace ingot::kernels
