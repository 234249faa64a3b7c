#pragma once

#include <cstdint>

namespace ingot {

/// `late` holds the peak, and falls in a line over the last steps.
enum class Decay { cosine, linear, constant, late };

/// A learning rate that rises in a straight line to its peak, and then decays.
struct Schedule {
  float peak = 1e-3F;
  int64_t warmup_steps = 100;
  Decay decay = Decay::cosine;
  float final_ratio = 0.1F;  ///< The rate that the decay ends at, as a share of the peak.
  float late_share = 0.2F;   ///< Of the steps, in which a late decay happens.

  /// The rate for `step`, counted from 0, of a run of `step_count` steps.
  float at(int64_t step, int64_t step_count) const;
};

}  // namespace ingot
