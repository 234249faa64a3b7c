#include "ops/quantized/trial_ladders.h"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

constexpr int half_count = trial_count / 2;

struct Extent {
  explicit Extent(std::span<const float> values) : least(values[0]), most(values[0]) {
    for (const float value : values) {
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }

  /// A multiple of a step cannot stand for a negative minimum.
  Extent from_zero() const {
    Extent wider = *this;
    wider.least = std::min(least, 0.0F);
    return wider;
  }

  float outermost() const { return most > -least ? most : least; }
  float width() const { return most - least; }
  float middle() const { return (most + least) / 2; }

  float least;
  float most;
};

float to_float(int value) { return static_cast<float>(value); }
float in_steps(float value, float step) { return step != 0 ? value / step : 0; }

/// Between a ladder's outermost levels.
float end_gap(const LadderRule& rule) {
  return rule.uneven != nullptr ? to_float(rule.highest - rule.lowest) / 10 : 1;
}

/// The furthest level at which it may pay to put the outermost value, for a ladder's `end`.
float furthest_reach(const LadderRule& rule, int end) {
  return to_float(std::abs(end)) + 1.25F * end_gap(rule);
}

/// The first of `count` whole numbers from near `first`, all from 0 to `most`.
float window_from(float first, int count, int most) {
  return to_float(static_cast<int>(std::clamp(first, 0.0F, to_float(most + 1 - count))));
}

/// For tiny weights 16 bits hold a step only roughly. It is then rounded away from zero, because
/// one that is too short would clip the widest group.
float step_for(float widest, int multiple) {
  const float exact = widest / to_float(multiple);
  const float nearest = rounded_to_half(exact);
  constexpr float least_half = 0x1p-24F;
  return std::abs(nearest) < std::abs(exact)
             ? rounded_to_half(nearest + std::copysign(least_half, exact))
             : nearest;
}

/// The outermost value goes near either end.
TrialLadders symmetric_halves(const LadderRule& rule, float outermost) {
  TrialLadders trials;
  for (int side = 0; side < 2; ++side) {
    const int end = side == 0 ? rule.lowest : rule.highest;
    const float furthest = furthest_reach(rule, end);
    const float spacing =
        std::min(0.2F * to_float(std::abs(end)) + 1.5F * end_gap(rule), 12 * end_gap(rule)) /
        half_count;
    // The sides take turns, in case the levels are symmetric.
    const float first = furthest - spacing * to_float(side) / 2;
    const float value = side == 0 ? -outermost : outermost;
    for (int i = 0; i < half_count; ++i)
      trials.scales[side * half_count + i] = value / (first - spacing * to_float(i));
  }
  return trials;
}

TrialLadders symmetric_multiples(const LadderRule& rule, float outermost) {
  TrialLadders trials;
  for (int side = 0; side < 2; ++side) {
    const int end = side == 0 ? rule.lowest : rule.highest;
    const bool is_negative = (outermost < 0) != (end < 0);
    const float first = window_from(std::abs(outermost) / furthest_reach(rule, end), half_count,
                                    is_negative ? -rule.least_multiple : rule.most_multiple);
    for (int i = 0; i < half_count; ++i)
      trials.scales[side * half_count + i] = (is_negative ? -1.0F : 1.0F) * (first + to_float(i));
  }
  return trials;
}

/// The golden ratio spreads them evenly over their widths and their middles.
TrialLadders shifted_halves(const LadderRule& rule, Extent extent) {
  TrialLadders trials;
  const float highest = to_float(rule.highest);
  for (int i = 0; i < 2 * half_count; ++i) {
    const float scale = extent.width() / (highest + 1.1F - 0.004F * highest * to_float(i));
    const float shift = 0.8F * (to_float(i * 21 % 34) / 34 - 0.5F);
    trials.scales[i] = scale;
    trials.minimums[i] = scale * (highest / 2 + shift) - extent.middle();
  }
  return trials;
}

TrialLadders shifted_multiples(const LadderRule& rule, Extent extent, Steps steps) {
  constexpr int minimum_count = 6;
  constexpr int scale_count = trial_count / minimum_count;
  TrialLadders trials;
  const float highest = to_float(rule.highest);
  const float first_scale = window_from(in_steps(extent.width() / (highest + 0.9F), steps.scale),
                                        scale_count, rule.most_multiple);
  for (int i = 0; i < scale_count; ++i) {
    const float scale = first_scale + to_float(i);
    const float centred =
        in_steps(scale * steps.scale * highest / 2 - extent.middle(), steps.minimum);
    const float first_minimum = window_from(centred - 2, minimum_count, rule.most_multiple);
    for (int j = 0; j < minimum_count; ++j) {
      trials.scales[i * minimum_count + j] = scale;
      trials.minimums[i * minimum_count + j] = first_minimum + to_float(j);
    }
  }
  return trials;
}

TrialLadders powers_of_two(float outermost) {
  // This puts the outermost value between the levels 8 and 16, where they end at 12.
  const float usual = std::ldexp(1.0F, std::ilogb(std::max(std::abs(outermost), 0x1p-120F)) - 3);
  TrialLadders trials;
  trials.scales.fill(usual);
  trials.scales[1] = 2 * usual;
  trials.scales[2] = usual / 2;
  return trials;
}

}  // namespace

float rounded_to_half(float value) { return hwy::F32FromF16(hwy::F16FromF32(value)); }

Steps first_steps(const LadderRule& rule, std::span<const float> block) {
  if (rule.scales != LadderRule::Scales::multiples) return {};
  if (!rule.has_minimum) {
    const float reach = 0.95F * to_float(rule.lowest);
    return {step_for(Extent(block).outermost() / reach, rule.least_multiple), 0};
  }
  // A ladder of few levels does best to clip its group, by this many of them.
  const float clipped = 0.6F - 0.04F * to_float(rule.highest);
  Steps widest{0, 0};
  for (size_t first = 0; first < block.size(); first += rule.group_length) {
    const Extent extent = Extent(block.subspan(first, rule.group_length)).from_zero();
    const float scale = extent.width() / (to_float(rule.highest) + clipped);
    widest = {std::max(widest.scale, scale),
              std::max(widest.minimum, -extent.least - scale * clipped / 2)};
  }
  return {step_for(widest.scale, rule.most_multiple), step_for(widest.minimum, rule.most_multiple)};
}

TrialLadders trial_ladders(const LadderRule& rule, std::span<const float> group, Steps steps) {
  const Extent extent(group);
  switch (rule.scales) {
    case LadderRule::Scales::halves:
      return rule.has_minimum ? shifted_halves(rule, extent)
                              : symmetric_halves(rule, extent.outermost());
    case LadderRule::Scales::multiples:
      return rule.has_minimum
                 ? shifted_multiples(rule, extent.from_zero(), steps)
                 : symmetric_multiples(rule, in_steps(extent.outermost(), steps.scale));
    case LadderRule::Scales::powers_of_two: break;
  }
  return powers_of_two(extent.outermost());
}

}  // namespace ingot
