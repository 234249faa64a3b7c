#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ingot {

/// A row is quantized in spans of this many columns, which are whole blocks of every type. Longer
/// ones would let more columns make up for each other, and cost as much more time and memory.
constexpr size_t span_length = 256;

/// What the errors `e` in one span of a row cost: `e' H e`, where H has the mean products of the
/// span's inputs. The columns are put in an order, and the cost becomes a sum over their places:
///
///   weight(i) * (e[i] + the sum over j < i of feedback(j)[i] * e[j])^2
///
/// So a value that is rounded later can make up for the errors before it, as in GPTQ.
class ErrorMetric {
 public:
  /// `products` has the rows of H up to its diagonal, and H is positive definite. Each group of
  /// columns stays together, and whatever has the larger inputs comes first.
  ErrorMetric(std::span<const float> products, size_t group_length);

  /// Rows of this length fall into different sets of a cache.
  static constexpr size_t stride = span_length + 16;

  size_t size() const { return size_; }
  size_t column_at(size_t place) const { return columns_[place]; }
  const float* weights() const { return weights_.data(); }
  /// 0 before the place, and 1 at it.
  const float* feedback(size_t place) const { return &feedback_[place * stride]; }

 private:
  size_t size_;
  std::array<uint8_t, span_length> columns_{};
  std::array<float, span_length> weights_{};
  std::vector<float> feedback_;
};

/// Where row `row` starts, in a matrix that has each row up to its diagonal.
constexpr size_t triangle_start(size_t row) { return row * (row + 1) / 2; }

}  // namespace ingot
