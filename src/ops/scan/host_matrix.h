#pragma once

#include <cstddef>
#include <span>

namespace ingot {

class Scratch;

/// What one token does to a head.
struct HeadToken {
  const float* query;
  const float* key;
  float decay;
  float strength;
  float correction;
};

/// One head's S or D on the CPU. Its rows are contiguous, so that no step sums within a vector.
struct HeadMatrix {
  float* values;
  size_t row_count;
  size_t width;

  size_t size() const { return row_count * width; }

  /// Writes the sum of the rows, each times its weight.
  void weigh_rows(const float* weights, float* sums) const;
  /// Becomes `kept` times itself, plus `factor` times the outer product.
  void blend(float kept, float factor, const float* down, const float* across) const;
  /// Reads the tokens in turn. `rows` has the value of each, and gets its output. The bits do not
  /// depend on how many are read at once.
  void read(std::span<const HeadToken> tokens, float* rows, Scratch& scratch) const;
};

}  // namespace ingot
