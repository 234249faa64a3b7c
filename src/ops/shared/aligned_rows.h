#pragma once

#include "ops/shared/rows.h"

namespace ingot {

/// `x` as a contiguous matrix that starts on a whole pack, copied if need be.
inline View as_aligned_rows(const Tensor& x) {
  View rows = as_rows(x);
  if (rows.offset % pack_size == 0) return rows;
  View copy = View::allocate(rows.device, rows.shape, rows.dtype);
  copy_into(Tensor(copy), Tensor(rows));
  return copy;
}

}  // namespace ingot
