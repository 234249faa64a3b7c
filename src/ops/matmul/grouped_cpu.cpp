#include "kernels/grouped_matmul.h"
#include "kernels/matmul.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const GroupedMatmul& arguments, ThreadPool& threads) {
  const Product& whole = arguments.product;
  const Groups& groups = arguments.groups;
  const auto bound_of = [&](size_t index) {
    return std::min(
        std::max(elements<uint32_t>(arguments.bounds)[index], groups.first_row) - groups.first_row,
        groups.divide_depth ? whole.k : whole.m);
  };
  for (size_t index = 0; index < whole.batch_count; ++index) {
    const size_t first = bound_of(index);
    const uint32_t row_count = bound_of(index + 1) - first;
    Matmul own{whole, arguments.a_layout, arguments.b_layout, arguments.a, arguments.b,
               {},    arguments.c};
    own.product.batch_count = 1;
    if (groups.divide_depth) {
      own.product.k = row_count;
      skip_elements(own.a, first * own.a_layout.depth_stride);
      skip_elements(own.b, first * own.b_layout.depth_stride);
      skip_elements(own.c, index * whole.c_batch_stride);
    } else {
      own.product.m = row_count;
      skip_elements(own.a, first * own.a_layout.outer_stride);
      skip_elements(own.b, index * own.b_layout.batch_stride);
      skip_elements(own.c, first * whole.c_stride);
    }
    if (own.product.m > 0) run_on_host(own, threads);
  }
}

}  // namespace ingot::kernels
