#include <limits>

#include "core/blocks.h"
#include "kernels/unpack.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const UnpackRows& arguments, ThreadPool& threads) {
  const Unpacking& rows = arguments.rows;
  const DType dtype = arguments.weights.dtype;
  const size_t width = rows.width;
  threads.for_each(rows.output_count, grain_for(width), [&](size_t output, Scratch& scratch) {
    const size_t id = rows.has_ids ? elements<uint32_t>(arguments.ids)[output] : output;
    float* values = room_for(arguments.y, output * width, width, scratch);
    if (id >= rows.total_count) {
      std::fill_n(values, width, std::numeric_limits<float>::quiet_NaN());
    } else if (const size_t row = id - rows.first_bound; row < rows.bound_count) {
      const std::byte* source = host_address(arguments.weights) + row * size_of(dtype, rows.width);
      blocks::unpack(dtype, source, values, width);
    } else {
      return;
    }
    store_floats(arguments.y, output * width, width, values);
  });
}

}  // namespace ingot::kernels
