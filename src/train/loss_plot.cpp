#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/metrics.h"

namespace ingot {
namespace {

constexpr int image_width = 720;
constexpr int panel_height = 420;
constexpr int left = 64;
constexpr int right = image_width - 32;
constexpr int top = 48;
constexpr int bottom = panel_height - 52;

constexpr const char* training_colour = "#2a6fb0";
constexpr const char* validation_colour = "#d9661f";

struct Point {
  double step;
  double value;
};

/// Maps a range of values, widened to round ticks, onto a range of pixels.
class Axis {
 public:
  Axis(double least, double most, double least_tick, double first_pixel, double last_pixel)
      : tick_(round_up(std::max((most - least) / 8, least_tick))),
        least_(std::floor(least / tick_) * tick_),
        tick_count_(std::max(static_cast<int>(std::ceil((most - least_) / tick_)), 1)),
        first_pixel_(first_pixel),
        pixels_per_tick_((last_pixel - first_pixel) / tick_count_) {}

  double pixel(double value) const {
    return first_pixel_ + (value - least_) / tick_ * pixels_per_tick_;
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int index = 0; index <= tick_count_; ++index) values.push_back(least_ + index * tick_);
    return values;
  }

 private:
  /// To 1, 2 or 5 times a power of ten.
  static double round_up(double value) {
    const double power = std::pow(10, std::floor(std::log10(value)));
    for (const double factor : {1, 2, 5}) {
      if (value <= factor * power) return factor * power;
    }
    return 10 * power;
  }

  double tick_;
  double least_;
  int tick_count_;
  double first_pixel_;
  double pixels_per_tick_;
};

std::string label(double x, double y, const char* anchor, const std::string& text,
                  const char* colour = "#444") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
                     "\n",
                     x, y, anchor, colour, text);
}

std::string grid(const Axis& steps, const Axis& values) {
  std::string svg;
  for (const double value : values.ticks()) {
    const double y = values.pixel(value);
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#e2e2e2"/>)"
                       "\n",
                       left, y, right);
    svg += label(left - 8, y + 4, "end", fmt::format("{:.6g}", value));
  }
  for (const double step : steps.ticks()) {
    svg += label(steps.pixel(step), bottom + 20, "middle", fmt::format("{:.0f}", step));
  }
  return svg + label((left + right) / 2.0, bottom + 40, "middle", "step");
}

std::string curve(const std::vector<Point>& points, const Axis& steps, const Axis& values,
                  const char* colour, bool with_dots) {
  std::string line;
  std::string dots;
  for (const Point& point : points) {
    const double x = steps.pixel(point.step);
    const double y = values.pixel(point.value);
    line += fmt::format("{:.1f},{:.1f} ", x, y);
    if (with_dots || points.size() == 1) {
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)"
                          "\n",
                          x, y, colour);
    }
  }
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>)"
                     "\n{}",
                     line, colour, dots);
}

struct Panel {
  std::string name;
  std::vector<Point> training = {};
  std::vector<Point> validation = {};
};

std::string draw(const Panel& panel) {
  if (panel.training.empty()) return "";
  std::vector<Point> all = panel.training;
  all.insert(all.end(), panel.validation.begin(), panel.validation.end());
  const auto [lowest, highest] = std::ranges::minmax(all, {}, &Point::value);
  const Axis steps(0, panel.training.back().step, 1, left, right);
  const Axis values(lowest.value, highest.value, 0.001, bottom, top);
  std::string svg = grid(steps, values) + label(8, top - 20, "start", panel.name) +
                    curve(panel.training, steps, values, training_colour, false) +
                    curve(panel.validation, steps, values, validation_colour, true) +
                    label(right - 260, top - 20, "end", "training", training_colour);
  if (panel.validation.empty()) return svg;
  const Point best = panel.name == "loss" ? std::ranges::min(panel.validation, {}, &Point::value)
                                          : std::ranges::max(panel.validation, {}, &Point::value);
  return svg + label(right - 240, top - 20, "start",
                     fmt::format("validation, best {:.4f} at step {:.0f}", best.value, best.step),
                     validation_colour);
}

std::vector<Panel> panels_of(const std::vector<TrainRecord>& records) {
  Panel loss{"loss"};
  std::map<std::string, Panel> others;
  for (const TrainRecord& record : records) {
    const auto step = static_cast<double>(record.step);
    loss.training.push_back({step, record.train_loss});
    // A run by reward validates by that alone.
    if (record.validation && !record.measures.contains("reward"))
      loss.validation.push_back({step, record.validation->loss});
    for (const auto& [name, value] : record.measures) {
      Panel& panel = others.try_emplace(name, Panel{name}).first->second;
      if (std::isfinite(value)) panel.training.push_back({step, value});
      if (record.validation && (name == "reward" || name == "accuracy"))
        panel.validation.push_back({step, record.validation->accuracy});
    }
  }
  std::vector<Panel> panels{loss};
  for (const auto& [name, panel] : others)
    panels.insert(name == "reward" ? panels.begin() : panels.end(), panel);
  return panels;
}

}  // namespace

std::string plot_losses(const std::vector<TrainRecord>& records) {
  const std::vector<Panel> panels = panels_of(records);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="13">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="white"/>)"
      "\n",
      image_width, panel_height * panels.size());
  for (size_t i = 0; i < panels.size(); ++i)
    svg += fmt::format("<g transform=\"translate(0 {})\">\n{}</g>\n", i * panel_height,
                       draw(panels[i]));
  return svg + "</svg>\n";
}

}  // namespace ingot
