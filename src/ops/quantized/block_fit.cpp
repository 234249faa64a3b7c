// Groups are fitted one after another. Each tries many ladders at once, one to a lane, and rounds
// its values with the feedback that it would really get. Once a block has its codes, its steps are
// solved for again.

#include "ops/quantized/block_fit.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/quantized/trial_ladders.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantized/block_fit.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

constexpr size_t lane_count = hn::MaxLanes(floats);
// Each value waits for the one before, so two vectors of trials go side by side. Four values
// at a time gather their feedback in registers.
constexpr size_t side_by_side = 2;
constexpr size_t batch_length = 4;
constexpr size_t max_group_length = 32;

/// A vector of trials for one group.
template <bool IsUneven>
class Ladders {
 public:
  HWY_INLINE Ladders(const LadderRule& rule, const TrialLadders& trials, size_t first, Steps steps)
      : rule_(rule),
        scale_(hn::Mul(hn::LoadU(floats, &trials.scales[first]), splat(steps.scale))),
        minimum_(hn::Mul(hn::LoadU(floats, &trials.minimums[first]), splat(steps.minimum))),
        reciprocal_(hn::IfThenElseZero(hn::Gt(hn::Abs(scale_), splat(1e-30F)),
                                       hn::Div(splat(IsUneven ? 2 : 1), scale_))),
        lowest_(splat(static_cast<float>(IsUneven ? 0 : rule.lowest))),
        highest_(
            splat(static_cast<float>(IsUneven ? 2 * UnevenLevels::middle - 1 : rule.highest))) {}

  HWY_INLINE Vector nearest_level(Vector value) const {
    if constexpr (IsUneven) {
      const Vector index = hn::MulAdd(value, reciprocal_, splat(UnevenLevels::middle));
      return hn::GatherIndex(
          floats, rule_.uneven->nearest.data(),
          hn::ConvertInRangeTo(hn::RebindToSigned<Floats>(), hn::Clamp(index, lowest_, highest_)));
    }
    return hn::Round(hn::Clamp(hn::Mul(hn::Add(value, minimum_), reciprocal_), lowest_, highest_));
  }

  HWY_INLINE Vector value_of(Vector level) const { return hn::MulSub(level, scale_, minimum_); }

 private:
  const LadderRule& rule_;
  Vector scale_;
  Vector minimum_;
  Vector reciprocal_;
  Vector lowest_;
  Vector highest_;
};

/// Its arrays go by the metric's places.
class SpanFit {
 public:
  SpanFit(const LadderRule& rule, std::span<const float> values, const ErrorMetric* metric)
      : rule_(rule), metric_(metric), size_(values.size()) {
    for (size_t place = 0; place < size_; ++place) {
      values_[place] = values[column_at(place)];
      weights_[place] = metric != nullptr ? metric->weights()[place] : 1;
      misses_[place] = 0;
    }
  }

  void fit_block(size_t first, FittedSpan& fitted) {
    const size_t length = rule_.group_length * rule_.group_count;
    std::fill(by_scale_ + first, by_scale_ + size_, 0.0F);
    std::fill(by_minimum_ + first, by_minimum_ + size_, 0.0F);
    Steps steps = first_steps(rule_, {values_ + first, length});
    for (size_t place = first; place < first + length; place += rule_.group_length)
      fit_group(place, steps, fitted);
    if (rule_.scales != LadderRule::Scales::powers_of_two) refit(first, first + length, steps);
    fitted.scale_steps[column_at(first) / length] = steps.scale;
    fitted.minimum_steps[column_at(first) / length] = steps.minimum;
  }

 private:
  size_t column_at(size_t place) const {
    return metric_ != nullptr ? metric_->column_at(place) : place;
  }

  /// A group that is a whole block sets the steps.
  void fit_group(size_t first, Steps& steps, FittedSpan& fitted) {
    const size_t length = rule_.group_length;
    float targets[max_group_length];
    for (size_t i = 0; i < length; ++i) targets[i] = values_[first + i] + misses_[first + i];
    TrialLadders trials = trial_ladders(rule_, {targets, length}, steps);
    if (rule_.scales == LadderRule::Scales::halves) {
      round_to_halves(trials.scales.data());
      round_to_halves(trials.minimums.data());
    }
    const size_t best = rule_.uneven != nullptr ? best_trial<true>(first, targets, trials, steps)
                                                : best_trial<false>(first, targets, trials, steps);
    Steps multiples{trials.scales[best], trials.minimums[best]};
    if (rule_.group_count == 1) steps = std::exchange(multiples, {});

    const size_t group = column_at(first) / length;
    fitted.scales[group] = static_cast<uint8_t>(static_cast<int>(multiples.scale));
    fitted.minimums[group] = static_cast<uint8_t>(multiples.minimum);
    float factors[max_group_length];
    for (size_t i = 0; i < length; ++i) {
      const auto level = static_cast<int>(levels_[i][best]);
      fitted.codes[column_at(first + i)] =
          rule_.uneven != nullptr ? rule_.uneven->codes[2 * level + UnevenLevels::middle]
                                  : static_cast<uint8_t>(level - rule_.lowest);
      factors[i] = multiples.scale * levels_[i][best];
    }
    feed_back(first, factors, multiples.minimum, steps);
  }

  static void round_to_halves(float* values) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    for (size_t i = 0; i < trial_count; i += lane_count) {
      hn::StoreU(hn::PromoteTo(floats, hn::DemoteTo(halves, hn::LoadU(floats, values + i))), floats,
                 values + i);
    }
  }

  /// Leaves every trial's levels in `levels_`.
  template <bool IsUneven>
  size_t best_trial(size_t first, const float* targets, const TrialLadders& trials, Steps steps) {
    HWY_ALIGN float costs[trial_count];
    for (size_t trial = 0; trial < trial_count; trial += side_by_side * lane_count) {
      const Ladders<IsUneven> ladders[]{{rule_, trials, trial, steps},
                                        {rule_, trials, trial + lane_count, steps}};
      metric_ != nullptr ? try_ladders<true>(first, targets, ladders, trial, costs)
                         : try_ladders<false>(first, targets, ladders, trial, costs);
    }
    return static_cast<size_t>(std::min_element(costs, costs + trial_count) - costs);
  }

  template <bool Feeds, bool IsUneven>
  HWY_INLINE void try_ladders(size_t first, const float* targets, const Ladders<IsUneven>* ladders,
                              size_t trial, float* costs) {
    Vector errors[max_group_length][side_by_side];
    Vector cost[]{splat(0), splat(0)};
    for (size_t batch = 0; batch < rule_.group_length; batch += batch_length) {
      Vector aims[batch_length][side_by_side];
      HWY_UNROLL(4)
      for (size_t i = 0; i < batch_length; ++i) aims[i][0] = aims[i][1] = splat(targets[batch + i]);
      const auto take_error = [&](size_t from, size_t first_aim) HWY_ATTR {
        const float* shares = metric_->feedback(first + from) + first + batch;
        HWY_UNROLL(4)
        for (size_t i = first_aim; i < batch_length; ++i) {
          aims[i][0] = hn::MulAdd(splat(shares[i]), errors[from][0], aims[i][0]);
          aims[i][1] = hn::MulAdd(splat(shares[i]), errors[from][1], aims[i][1]);
        }
      };
      for (size_t from = 0; Feeds && from < batch; ++from) take_error(from, 0);
      HWY_UNROLL(4)
      for (size_t i = 0; i < batch_length; ++i) {
        const size_t place = first + batch + i;
        HWY_UNROLL(2)
        for (size_t side = 0; side < side_by_side; ++side) {
          const Vector level = ladders[side].nearest_level(aims[i][side]);
          hn::Store(level, floats, &levels_[batch + i][trial + side * lane_count]);
          const Vector rounded = ladders[side].value_of(level);
          const Vector miss = hn::Sub(aims[i][side], rounded);
          cost[side] = hn::MulAdd(hn::Mul(miss, splat(weights_[place])), miss, cost[side]);
          errors[batch + i][side] = hn::Sub(splat(values_[place]), rounded);
        }
        if (Feeds) take_error(batch + i, i + 1);
      }
    }
    hn::Store(cost[0], floats, costs + trial);
    hn::Store(cost[1], floats, costs + trial + lane_count);
  }

  /// For a group whose values have become `factors` times one step, less `multiple` of the other.
  void feed_back(size_t first, const float* factors, float multiple, Steps steps) {
    const size_t length = rule_.group_length;
    float errors[max_group_length];
    for (size_t i = 0; i < length; ++i)
      errors[i] = values_[first + i] - (factors[i] * steps.scale - multiple * steps.minimum);
    if (metric_ == nullptr) {
      std::copy_n(errors, length, misses_ + first);
      std::copy_n(factors, length, by_scale_ + first);
      std::fill_n(by_minimum_ + first, length, multiple);
      return;
    }
    constexpr size_t stretch = side_by_side * lane_count;
    for (size_t place = first / stretch * stretch; place < size_; place += stretch) {
      Vector misses[]{splat(0), splat(0)};
      Vector by_scale[]{splat(0), splat(0)};
      Vector shares[]{splat(0), splat(0)};
      for (size_t i = 0; i < length; ++i) {
        HWY_UNROLL(2)
        for (size_t side = 0; side < side_by_side; ++side) {
          const Vector share =
              hn::LoadU(floats, metric_->feedback(first + i) + place + side * lane_count);
          misses[side] = hn::MulAdd(share, splat(errors[i]), misses[side]);
          by_scale[side] = hn::MulAdd(share, splat(factors[i]), by_scale[side]);
          shares[side] = hn::Add(share, shares[side]);
        }
      }
      HWY_UNROLL(2)
      for (size_t side = 0; side < side_by_side; ++side) {
        const size_t at = place + side * lane_count;
        add_to(misses_ + at, misses[side]);
        add_to(by_scale_ + at, by_scale[side]);
        add_to(by_minimum_ + at, hn::Mul(shares[side], splat(multiple)));
      }
    }
  }

  static HWY_INLINE void add_to(float* sums, Vector terms) {
    hn::Store(hn::Add(hn::Load(floats, sums), terms), floats, sums);
  }

  /// Least squares, for the block of places from `first` up to `end`.
  void refit(size_t first, size_t end, Steps& steps) {
    const auto product = [&](const float* a, const float* b) HWY_ATTR {
      Vector sum = splat(0);
      for (size_t i = first; i < end; i += lane_count) {
        sum = hn::MulAdd(hn::Mul(hn::Load(floats, a + i), hn::Load(floats, weights_ + i)),
                         hn::Load(floats, b + i), sum);
      }
      return double{hn::ReduceSum(floats, sum)};
    };
    const auto moved = [](float step, double pull, double stiffness) {
      return stiffness > 0 ? rounded_to_half(step + static_cast<float>(pull / stiffness)) : step;
    };
    const double scale_square = product(by_scale_, by_scale_);
    const double scale_pull = product(by_scale_, misses_);
    Steps better{moved(steps.scale, scale_pull, scale_square), steps.minimum};
    if (rule_.has_minimum) {
      const double minimum_square = product(by_minimum_, by_minimum_);
      const double minimum_pull = product(by_minimum_, misses_);
      const double cross = product(by_scale_, by_minimum_);
      const double determinant = scale_square * minimum_square - cross * cross;
      // Where the codes are nearly equal, the two steps do the same.
      if (determinant > 1e-3 * scale_square * minimum_square) {
        better.scale =
            moved(steps.scale, scale_pull * minimum_square - minimum_pull * cross, determinant);
      }
      better.minimum =
          moved(steps.minimum, (better.scale - steps.scale) * cross - minimum_pull, minimum_square);
    }
    if (!std::isfinite(better.scale + better.minimum)) return;
    for (size_t i = end; i < size_; ++i) {
      misses_[i] += (better.minimum - steps.minimum) * by_minimum_[i] -
                    (better.scale - steps.scale) * by_scale_[i];
    }
    steps = better;
  }

  const LadderRule& rule_;
  const ErrorMetric* metric_;
  size_t size_;
  HWY_ALIGN float values_[span_length];
  HWY_ALIGN float weights_[span_length];
  // What the metric squares at each place, from the errors so far; and how that changes with the
  // two steps of the block under way.
  HWY_ALIGN float misses_[span_length];
  HWY_ALIGN float by_scale_[span_length];
  HWY_ALIGN float by_minimum_[span_length];
  HWY_ALIGN float levels_[max_group_length][trial_count];
};

FittedSpan fit_blocks(const LadderRule& rule, std::span<const float> values,
                      const ErrorMetric* metric) {
  FittedSpan fitted{};
  SpanFit fit(rule, values, metric);
  for (size_t first = 0; first < values.size(); first += rule.group_length * rule.group_count)
    fit.fit_block(first, fitted);
  return fitted;
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(fit_blocks);

FittedSpan fit_span(const LadderRule& rule, std::span<const float> values,
                    const ErrorMetric* metric) {
  return HWY_DYNAMIC_DISPATCH(fit_blocks)(rule, values, metric);
}

}  // namespace ingot
#endif
