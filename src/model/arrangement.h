#pragma once

#include <functional>
#include <optional>

#include "core/view.h"
#include "model/host_tensor.h"

namespace ingot {

/// How a file holds a parameter otherwise than the decoder does. All of it can be undone.
struct Arrangement {
  enum class Values : uint8_t { same, less_one, negative_exponential };
  /// For each of the decoder's, the file's. Absent where they are the same.
  using Order = std::function<int64_t(int64_t)>;

  bool is_transposed = false;   ///< If it is a matrix.
  std::optional<int> squeezed;  ///< A dimension of size 1 that the file leaves out.
  Values values = Values::same;
  Order rows;
  Order column_runs;
  int64_t run_length = 1;      ///< Of those columns.
  std::optional<Shape> shape;  ///< The file's, where it has another for the same elements.
  /// With this, the parameter is only a share of a tensor of that shape, and nothing above applies.
  /// Each of its rows, counted through all but the last dimension, starts at this element, and its
  /// own lie `step` apart.
  Order share;
  int64_t step = 1;

  Shape stored_shape(Shape own) const;
  /// Whether a tensor of this type can be rearranged without changing it.
  bool suits(DType dtype) const;

  /// From the decoder's arrangement, in a type that suits.
  HostTensor stored(HostTensor tensor) const;
  /// Undoes what is done within each row.
  void restore_rows(HostTensor& tensor) const;

  /// The part of a share of shape `own` that has these indices in its first dimension.
  HostTensor take_share(const StoredTensor& whole, Shape own, Range range) const;
  /// Both have one type, which suits.
  void put_share(const HostTensor& own, HostTensor& whole) const;
};

}  // namespace ingot
