#pragma once

#include <array>

#include "senses/tower_files.h"

// Modules that only towers have.

namespace ingot {

/// A layer without a bias. Its input and its result keep within bounds, where the file has such.
class BoundedLinear {
 public:
  BoundedLinear(TowerFiles& files, const StoredName& name, int64_t inputs, int64_t outputs);

  Tensor operator()(const Tensor& x) const;

 private:
  Linear layer_;
  std::array<Tensor, 4> bounds_;
};

/// A convolution with three taps along time, and along the bands too if there are several. What
/// lies outside counts as 0.
class NearConvolution {
 public:
  NearConvolution(TowerFiles& files, const StoredName& name, int64_t inputs, int64_t outputs,
                  int64_t tap_count);

  /// `[batch, time, bands, channels]`, of which it keeps every `stride`th time and band.
  Tensor operator()(const Tensor& x, int64_t stride) const;

 private:
  Tensor weight_;  // [outputs, taps * inputs]
  Tensor bias_;
};

/// An RMS norm with no weight, of each run of `width`.
Tensor bare_norm(const Tensor& x, int64_t width, float epsilon);

}  // namespace ingot
