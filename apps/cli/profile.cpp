#include "profile.h"

#include <fmt/format.h>

#include <algorithm>

namespace ingot::cli {
namespace {

// A trace viewer slows to a crawl beyond this. The table still counts every launch.
constexpr size_t max_events = 1'000'000;

}  // namespace

void Profile::add(std::string_view kernel, double seconds) {
  auto total = std::ranges::find(totals_, kernel, &Total::kernel);
  if (total == totals_.end()) total = totals_.insert(total, {std::string(kernel)});
  total->launch_count += 1;
  total->seconds += seconds;
  if (events_.size() < max_events)
    events_.push_back({static_cast<size_t>(total - totals_.begin()), seconds});
}

std::string Profile::table() const {
  std::vector<Total> sorted = totals_;
  std::ranges::sort(sorted, std::greater{}, &Total::seconds);
  double all_seconds = 0;
  for (const Total& total : sorted) all_seconds += total.seconds;
  std::string text = fmt::format("{:>10}{:>8}{:>10}  kernel\n", "ms", "share", "launches");
  for (const auto& [kernel, launch_count, seconds] : sorted) {
    text += fmt::format("{:10.3f}{:7.1f}%{:10}  {}\n", 1e3 * seconds, 100 * seconds / all_seconds,
                        launch_count, kernel);
  }
  return text;
}

// Launches are timed one at a time, so the gaps between them mean nothing, and are left out.
// Kernels' names are identifiers, which need no escaping.
std::string Profile::trace() const {
  std::string text = R"({"traceEvents":[)";
  double start = 0;
  for (const Event& event : events_) {
    text += fmt::format(R"({}{{"name":"{}","ph":"X","pid":0,"tid":0,"ts":{:.3f},"dur":{:.3f}}})",
                        &event == events_.data() ? "\n" : ",\n", totals_[event.total].kernel,
                        1e6 * start, 1e6 * event.seconds);
    start += event.seconds;
  }
  return text + "\n]}\n";
}

}  // namespace ingot::cli
