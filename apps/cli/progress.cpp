#include "progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/terminal.h"
#include "os/console.h"

namespace ingot::cli {
namespace {

constexpr double seconds_per_redraw = 0.1;
constexpr double seconds_per_plain_line = 5;
constexpr int bar_width = 16;

void write(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

void ProgressLine::show(double share, std::string_view text) {
  const double waited = since_shown_.seconds();
  if (drawn_ && waited < seconds_per_redraw) return;
  const int columns = os::terminal_columns(stderr);
  if (columns == 0) {
    if (waited >= seconds_per_plain_line) print(text);
    return;
  }
  const std::string filled(std::lround(std::clamp(share, 0.0, 1.0) * bar_width), '#');
  // A line that wraps could not be drawn over.
  const std::string line = fmt::format("[{:.<{}}] {}", filled, bar_width, without_controls(text));
  write(fmt::format("\r{:.{}}\x1B[K", line, columns - 1));
  drawn_ = true;
  since_shown_.restart();
}

void ProgressLine::print(std::string_view text) {
  erase();
  print_note(fmt::format("{}\n", text));
  since_shown_.restart();
}

void ProgressLine::erase() {
  if (drawn_) write("\r\x1B[K");
  drawn_ = false;
}

std::string format_duration(double seconds) {
  const long long whole = std::llround(std::clamp(seconds, 0.0, 1e12));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_count(double count) {
  if (count < 1e3) return fmt::format("{:.0f}", count);
  if (count < 1e6) return fmt::format("{:.1f}k", count / 1e3);
  if (count < 1e9) return fmt::format("{:.2f}M", count / 1e6);
  return fmt::format("{:.2f}B", count / 1e9);
}

}  // namespace ingot::cli
