#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace ingot {

/// The values `scale * level - minimum`, for the integer levels of a `GroupFit`.
struct Ladder {
  float scale = 0;
  float minimum = 0;
};

/// The whole numbers that a format's codes stand for.
struct LevelSet {
  int lowest;
  int highest;
  std::span<const int8_t> uneven = {};  ///< By code, unless they are all those between.
};

/// Chooses a ladder for a group of 16 or 32 weights. Errors are squared, and count for more in
/// large weights, which matter more to a model's output than their share of the error suggests.
class GroupFit {
 public:
  /// `importance` has a further factor for each value's error, or is null.
  GroupFit(std::span<const float> values, const float* importance, LevelSet levels);

  /// A ladder through zero, whose scale may be negative.
  Ladder best_symmetric() const;
  /// A ladder from `-minimum` up. Where `reaches_zero`, the minimum is not negative.
  Ladder best_with_minimum(bool reaches_zero) const;

  float error(Ladder ladder) const;
  /// Each value's nearest level, as its code.
  void write_codes(Ladder ladder, uint8_t* codes) const;

 private:
  /// Weighted sums over the levels that a ladder gives the values.
  struct Sums {
    float level;
    float level_squared;
    float level_times_value;
  };

  /// Where the nearest uneven level changes, and by how much.
  struct Steps {
    std::array<float, 15> places;
    std::array<float, 15> heights;
  };

  class Rounder;

  Sums sums_for(Ladder ladder) const;

  std::span<const float> values_;
  LevelSet levels_;
  Steps steps_;
  float importance_[32];
};

}  // namespace ingot
