#pragma once

#include <memory>
#include <vector>

#include "model/arrangement.h"

namespace ingot {

/// One of the decoder's parameters, as a file holds it.
struct StoredParameter {
  std::vector<StoredTensor> slabs;  ///< The tensor, or each matrix of a stack.
  Shape shape;                      ///< The decoder's.
  Arrangement arrangement;
  std::vector<std::shared_ptr<const HostTensor>> owned = {};  ///< The slabs, once `unpacked`.

  /// The file's, unless that cannot be rearranged.
  DType dtype() const;

  /// What follows needs this first. Slabs that have no bytes get them, to be read as `wanted`.
  StoredParameter unpacked(DType wanted) const;

  /// Ranges of rows that `read` takes: of a few megabytes, where the layout allows.
  std::vector<Range> pieces(int64_t piece_elements) const;
  /// The files' own bytes for those rows: one part, or one for each row of a stack. None if they
  /// have to be rearranged.
  std::vector<Bytes> in_place(Range rows) const;
  /// Rows in the decoder's order, in `dtype()` or a floating-point type.
  HostTensor read(Range rows, DType dtype) const;
};

}  // namespace ingot
