#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::cli {

/// The launches of one command, for --profile and --trace.
class Profile {
 public:
  void add(std::string_view kernel, double seconds);

  /// The time of each kernel, slowest first.
  std::string table() const;
  /// In the format of chrome://tracing and Perfetto.
  std::string trace() const;

 private:
  struct Total {
    std::string kernel;
    int64_t launch_count = 0;
    double seconds = 0;
  };
  struct Event {
    size_t total;
    double seconds;
  };

  std::vector<Total> totals_;
  std::vector<Event> events_;
};

}  // namespace ingot::cli
