#include "kernels/write_rows.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const WriteRows& arguments, ThreadPool& threads) {
  for_each_run(threads, arguments.shape, [&](Run run) {
    const float* values = run.load(arguments.rows, arguments.row_strides);
    uint32_t& row = run.position[2];
    row = elements<uint32_t>(arguments.positions)[row] - arguments.first_row;
    if (row < arguments.cache_rows) run.store(arguments.cache, values, arguments.cache_strides);
  });
}

}  // namespace ingot::kernels
