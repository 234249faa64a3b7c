#pragma once

#include <array>
#include <span>

#include "ops/quantized/block_fit.h"

// Which ladders are worth trying for a group. One that clips the outermost value, or reaches beyond
// it, often lies nearer to the others.

namespace ingot {

/// More find a little less error, in as much more time.
constexpr size_t trial_count = 32;

/// What a block's scales and minimums are multiples of.
struct Steps {
  float scale = 1;
  float minimum = 1;
};

/// In units of the steps. Where a format stores 16-bit scales, they are yet to be rounded.
struct TrialLadders {
  std::array<float, trial_count> scales{};
  std::array<float, trial_count> minimums{};
};

/// The nearest value of 16 bits.
float rounded_to_half(float value);

/// Steps whose multiples reach the ladder of a block's widest group.
Steps first_steps(const LadderRule& rule, std::span<const float> block);

TrialLadders trial_ladders(const LadderRule& rule, std::span<const float> group, Steps steps);

}  // namespace ingot
