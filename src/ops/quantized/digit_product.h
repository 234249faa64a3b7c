#pragma once

#include "core/view.h"

// Q4_K and Q6_K times a few rows on CUDA's integer tensor cores, which reads each weight once and
// unpacks none.

namespace ingot {

/// Whether the product of the contiguous `x` and `weight` is faster this way.
bool suits_digits(const View& x, const View& weight);

/// What follows a product.
struct DigitOptions {
  View bias = {};
  bool is_gated = false;  ///< SwiGLU of the two halves of the weights.
  bool accumulates = false;
  float scale = 1;
};

/// Rows in the form of digits.h, for any number of products.
class Digits {
 public:
  /// With a `norm_weight`, the rows first go through an RMS norm.
  explicit Digits(const View& x, const View& norm_weight = {}, float epsilon = 0);

  /// `y` has the type of `x`.
  void multiply(const View& weight, const View& y, const DigitOptions& options) const;

 private:
  int tile_count_;
  int64_t pass_count_;
  float epsilon_;  // Negative without a norm.
  View words_;
  View squares_;
};

}  // namespace ingot
