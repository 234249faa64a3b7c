// The f64 arrays that references are written in. They share no code with the library's ops.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ingot/shape.h"

namespace ingot::testing {

struct Array {
  explicit Array(Shape sizes) : shape(std::move(sizes)), values(element_count(shape)) {}

  /// Takes the last indices of `index`, and 0 along dimensions of size 1, so it broadcasts.
  double at(const Shape& index) const;
  int64_t size() const { return std::ssize(values); }

  Shape shape;
  std::vector<double> values;
};

using Arrays = std::vector<Array>;

Array tabulate(const Shape& shape, const std::function<double(const Shape& index)>& value_at);
Array map(const Array& x, const std::function<double(double)>& function);

/// Lets `change` rewrite each row along the last dimension.
Array map_rows(const Array& x,
               const std::function<void(std::span<double> row, int64_t row_index)>& change);

/// A row of -inf gives -inf.
double log_sum_exp(std::span<const double> row);

/// Each token's position within its example, for examples that take `lengths` in turn. Empty
/// without any.
std::vector<int32_t> packed_positions(const std::vector<int32_t>& lengths, int64_t count);

/// What dropout multiplies element `index` of row `row` by, for the first key of `Random(seed)`.
double dropout_factor(uint64_t seed, uint32_t stream, double probability, int64_t row,
                      int64_t index);

}  // namespace ingot::testing
