#include "ingot/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ingot {

float Schedule::at(int64_t step, int64_t step_count) const {
  const auto share = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (step < warmup_steps) return static_cast<float>(peak * share(step + 1, warmup_steps + 1));
  if (decay == Decay::constant) return peak;
  if (step >= step_count) return peak * final_ratio;

  const int64_t steady_steps =
      decay == Decay::late ? step_count - std::llround(late_share * static_cast<double>(step_count))
                           : 0;
  const int64_t first = std::max(warmup_steps, steady_steps);
  if (step < first) return peak;
  const double progress = share(step - first, step_count - first);
  const double height =
      decay == Decay::cosine ? (1 + std::cos(std::numbers::pi * progress)) / 2 : 1 - progress;
  return static_cast<float>(peak * (final_ratio + (1.0 - final_ratio) * height));
}

}  // namespace ingot
