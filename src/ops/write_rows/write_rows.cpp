#include "kernels/write_rows.h"

#include "ops/shared/checks.h"
#include "ops/shared/rows.h"
#include "ops/shared/strided.h"

namespace ingot {

void write_rows(const Tensor& cache, const Tensor& rows, const Tensor& positions) {
  require_floating("write_rows", cache);
  require_floating("write_rows", rows);
  require_ids("write_rows", positions);
  require_same_device("write_rows", cache, {rows, positions});
  if (cache.rank() != 3 ||
      rows.shape() != Shape{cache.size(0), positions.element_count(), cache.size(2)}) {
    fail("write_rows: cannot write {} into {} at {} positions", to_string(rows.shape()),
         to_string(cache.shape()), positions.element_count());
  }
  if (rows.view().block == cache.view().block) fail("write_rows: the rows are part of the cache");

  const View from = cast(rows.detach(), cache.dtype()).view();
  const View& to = cache.view();
  const View ids = as_flat(positions);
  const int64_t width = to.shape[2];
  const auto strides_of = [](const View& view) {
    return four({0, view.strides[0], view.strides[1], view.strides[2]});
  };
  launch_in_parts(to.device, {from.shape[0], from.shape[1], to.shape[1]}, [&](const Part& part) {
    return plan(to.device, kernels::write_rows,
                {.shape = four({1, part[0].size(), part[1].size(), width}),
                 .row_strides = strides_of(from),
                 .cache_strides = strides_of(to),
                 .first_row = u32(part[2].begin),
                 .cache_rows = u32(part[2].size()),
                 .positions = ids.slice(0, part[1]),
                 .rows = from.slice(0, part[0]).slice(1, part[1]),
                 .cache = to.slice(0, part[0]).slice(1, part[2])},
                groups_for_packs(part[0].size() * part[1].size(), width));
  });
}

}  // namespace ingot
