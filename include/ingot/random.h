#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot {

/// Names one sequence of random numbers. The same key gives the same numbers on every device.
struct RandomKey {
  Tensor words;  ///< i32 [4] on the device: the seed's two halves, the draw's number, and 0.
  uint32_t stream = 0;

  /// An independent key, without a launch. Each use of randomness takes its own `index`.
  RandomKey with_stream(uint32_t index) const { return {words, index}; }
};

/// A source of keys. Its counter lives on the device, so each replay of a graph draws anew.
class Random {
 public:
  Random(const Device& device, uint64_t seed);

  RandomKey next() const;

  /// Save this tensor's bytes, and write them back, to resume exactly.
  const Tensor& state() const { return state_; }

 private:
  Tensor state_;
};

/// f32 values from the normal distribution with mean 0.
Tensor random_normal(Shape shape, const RandomKey& key, float standard_deviation = 1);

}  // namespace ingot
