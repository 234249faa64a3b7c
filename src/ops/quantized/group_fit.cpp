#include "ops/quantized/group_fit.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Groups are too short for wider vectors to repay a dispatch.
constexpr hn::Full128<float> floats;
using Vector = hn::Vec128<float>;

// The search stretches the ladder by this many levels at a time, up to `stretch_count` times each
// way, so that the outermost value is clipped or falls short of the end.
constexpr float stretch_step = 0.125F;
constexpr float uneven_stretch_step = 3;
constexpr int stretch_count = 9;

Vector splat(float value) { return hn::Set(floats, value); }

}  // namespace

/// Finds the nearest levels of a ladder.
class GroupFit::Rounder {
 public:
  Rounder(Ladder ladder, const GroupFit& fit)
      : reciprocal_(splat(std::abs(ladder.scale) > 1e-30F ? 1 / ladder.scale : 0)),
        minimum_(splat(ladder.minimum)),
        lowest_(splat(static_cast<float>(fit.levels_.lowest))),
        highest_(splat(static_cast<float>(fit.levels_.highest))),
        steps_(fit.levels_.uneven.empty() ? nullptr : &fit.steps_) {}

  Vector operator()(Vector values) const {
    const Vector exact = hn::Mul(hn::Add(values, minimum_), reciprocal_);
    if (steps_ == nullptr)
      return hn::ConvertTo(floats, hn::NearestInt(hn::Clamp(exact, lowest_, highest_)));
    Vector level = lowest_;
    for (size_t i = 0; i < steps_->places.size(); ++i) {
      const auto is_above = hn::Gt(exact, splat(steps_->places[i]));
      level = hn::Add(level, hn::IfThenElseZero(is_above, splat(steps_->heights[i])));
    }
    return level;
  }

 private:
  Vector reciprocal_;
  Vector minimum_;
  Vector lowest_;
  Vector highest_;
  const Steps* steps_;
};

GroupFit::GroupFit(std::span<const float> values, const float* importance, LevelSet levels)
    : values_(values), levels_(levels) {
  if (!levels.uneven.empty()) {
    std::array<float, 16> sorted;
    std::ranges::partial_sort_copy(levels.uneven, sorted);
    for (size_t i = 0; i < steps_.places.size(); ++i) {
      steps_.places[i] = (sorted[i] + sorted[i + 1]) / 2;
      steps_.heights[i] = sorted[i + 1] - sorted[i];
    }
  }
  float squares = 0;
  for (const float value : values) squares += value * value;
  const float typical = std::sqrt(squares / static_cast<float>(values.size()));
  const float reciprocal = typical > 0 ? 1 / typical : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    importance_[i] =
        (1 + std::abs(values[i]) * reciprocal) * (importance != nullptr ? importance[i] : 1);
  }
}

GroupFit::Sums GroupFit::sums_for(Ladder ladder) const {
  const Rounder nearest(ladder, *this);
  Vector level = splat(0), level_squared = level, level_times_value = level;
  for (size_t i = 0; i < values_.size(); i += hn::Lanes(floats)) {
    const Vector values = hn::LoadU(floats, &values_[i]);
    const Vector levels = nearest(values);
    const Vector weighted = hn::Mul(levels, hn::LoadU(floats, importance_ + i));
    level = hn::Add(level, weighted);
    level_squared = hn::MulAdd(weighted, levels, level_squared);
    level_times_value = hn::MulAdd(weighted, values, level_times_value);
  }
  return {hn::ReduceSum(floats, level), hn::ReduceSum(floats, level_squared),
          hn::ReduceSum(floats, level_times_value)};
}

// Both searches round with a trial ladder, and fit a line through those levels by least squares.
// The line that explains most of the values' weighted squares has the least error.

Ladder GroupFit::best_symmetric() const {
  const float extreme = std::ranges::max(values_, {}, [](float value) { return std::abs(value); });
  Ladder best;
  float most_explained = 0;
  const auto stretch_to = [&](int end, float step) {
    for (int i = -stretch_count; i <= stretch_count; ++i) {
      const Sums sums =
          sums_for({extreme / (static_cast<float>(end) + step * static_cast<float>(i))});
      if (sums.level_squared == 0) continue;
      const float scale = sums.level_times_value / sums.level_squared;
      if (const float explained = scale * sums.level_times_value; explained > most_explained) {
        most_explained = explained;
        best = {scale};
      }
    }
  };
  // The negative side reaches further, so it takes the extreme value.
  stretch_to(levels_.lowest, levels_.uneven.empty() ? stretch_step : uneven_stretch_step);
  if (!levels_.uneven.empty()) stretch_to(levels_.highest, uneven_stretch_step);
  return best;
}

Ladder GroupFit::best_with_minimum(bool reaches_zero) const {
  auto [least, most] = std::ranges::minmax(values_);
  if (reaches_zero) least = std::min(least, 0.0F);
  double total = 0;
  double value_total = 0;
  for (size_t i = 0; i < values_.size(); ++i) {
    total += importance_[i];
    value_total += double{importance_[i]} * values_[i];
  }

  const auto highest = static_cast<float>(levels_.highest);
  const Ladder plain{(most - least) / highest, -least};
  Ladder best = plain;
  double most_explained = 0;
  for (int i = -stretch_count; i <= stretch_count; ++i) {
    const Sums sums =
        sums_for({(most - least) / (highest + stretch_step * static_cast<float>(i)), -least});
    const double spread = total * sums.level_squared - double{sums.level} * sums.level;
    if (spread <= 0) continue;
    double scale = (total * sums.level_times_value - value_total * sums.level) / spread;
    double start = (value_total - scale * sums.level) / total;
    if (reaches_zero && start > 0) {
      start = 0;
      scale = sums.level_times_value / sums.level_squared;
    }
    const double explained = scale * sums.level_times_value + start * value_total;
    if (scale >= 0 && explained > most_explained) {
      most_explained = explained;
      best = {static_cast<float>(scale), static_cast<float>(-start)};
    }
  }
  // For values that are nearly equal, rounding errors swamp the differences between lines.
  return error(best) < error(plain) ? best : plain;
}

float GroupFit::error(Ladder ladder) const {
  const Rounder nearest(ladder, *this);
  Vector total = splat(0);
  for (size_t i = 0; i < values_.size(); i += hn::Lanes(floats)) {
    const Vector values = hn::LoadU(floats, &values_[i]);
    const Vector rounded = hn::MulSub(nearest(values), splat(ladder.scale), splat(ladder.minimum));
    const Vector miss = hn::Sub(rounded, values);
    total = hn::MulAdd(hn::Mul(miss, miss), hn::LoadU(floats, importance_ + i), total);
  }
  return hn::ReduceSum(floats, total);
}

void GroupFit::write_codes(Ladder ladder, uint8_t* codes) const {
  const Rounder nearest(ladder, *this);
  std::array<int32_t, 32> levels;
  for (size_t i = 0; i < values_.size(); i += hn::Lanes(floats)) {
    hn::StoreU(hn::NearestInt(nearest(hn::LoadU(floats, &values_[i]))), hn::Full128<int32_t>(),
               &levels[i]);
  }
  const std::span uneven = levels_.uneven;
  for (size_t i = 0; i < values_.size(); ++i) {
    codes[i] = uneven.empty() ? levels[i] - levels_.lowest
                              : std::ranges::find(uneven, levels[i]) - uneven.begin();
  }
}

}  // namespace ingot
