#include "ops/quantized/error_metric.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot {

ErrorMetric::ErrorMetric(std::span<const float> products, size_t group_length)
    : size_(static_cast<size_t>(std::sqrt(2 * products.size()))), feedback_(size_ * stride) {
  const auto square_of = [&](size_t column) { return products[triangle_start(column) + column]; };
  std::array<float, span_length> group_squares{};
  for (size_t column = 0; column < size_; ++column)
    group_squares[column / group_length] += square_of(column);
  const std::span columns(columns_.data(), size_);
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::sort(columns, std::greater(), [&](size_t column) {
    const size_t group = column / group_length;
    return std::tuple(group_squares[group], group, square_of(column), column);
  });

  std::vector<float> left(triangle_start(size_));
  for (size_t i = 0; i < size_; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      const auto [low, high] = std::minmax(columns[i], columns[j]);
      left[triangle_start(i) + j] = products[triangle_start(high) + low];
    }
  }
  // Cholesky's elimination, from the last place: its term is all that involves its error.
  for (size_t i = size_; i-- > 0;) {
    const float* row = &left[triangle_start(i)];
    weights_[i] = row[i];
    feedback_[i * stride + i] = 1;
    for (size_t j = 0; j < i; ++j) {
      const float share = feedback_[j * stride + i] = row[j] / row[i];
      float* other = &left[triangle_start(j)];
      for (size_t k = 0; k <= j; ++k) other[k] -= share * row[k];
    }
  }
}

}  // namespace ingot
