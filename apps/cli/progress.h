#pragma once

#include <string>
#include <string_view>

#include "core/stopwatch.h"

namespace ingot::cli {

/// A progress bar on stderr. Where that is not a terminal, it is an occasional plain line.
class ProgressLine {
 public:
  ProgressLine() = default;
  ~ProgressLine() { erase(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  /// `share` is from 0 to 1. Calls that come too fast to read are dropped.
  void show(double share, std::string_view text);

  /// Prints a line that stays.
  void print(std::string_view text);

 private:
  void erase();

  bool drawn_ = false;
  Stopwatch since_shown_;
};

/// For example "42s", "3m 05s" or "2h 10m".
std::string format_duration(double seconds);

/// For example "812", "35.2k" or "1.45M".
std::string format_count(double count);

}  // namespace ingot::cli
