#pragma once

#include <algorithm>
#include <cstdint>

namespace ingot {

/// How many passes are queued for each wait. Firefox looks for finished work only every 100 ms.
class Pace {
 public:
  /// 0 is `EngineOptions::steps_per_wait`'s default.
  explicit Pace(int64_t fixed_count, bool may_adapt = is_in_browser)
      : count_(std::max<int64_t>(fixed_count, 1)), adapts_(may_adapt && fixed_count == 0) {}

  int64_t count() const { return count_; }

  /// It grows until the passes themselves take longer than such a delay, which is still too short
  /// for text to come in fits.
  void add_wait(double seconds) {
    if (!adapts_) return;
    if (seconds > 0.04 && seconds < 0.12) count_ = std::min(2 * count_, most_count);
    if (seconds > 0.3) count_ = std::max<int64_t>(count_ / 2, 1);
  }

 private:
#ifdef __EMSCRIPTEN__
  static constexpr bool is_in_browser = true;
#else
  static constexpr bool is_in_browser = false;
#endif
  // As many may be wasted after a reply's end.
  static constexpr int64_t most_count = 16;

  int64_t count_;
  bool adapts_;
};

}  // namespace ingot
