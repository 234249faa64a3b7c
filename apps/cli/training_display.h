#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "ingot/train.h"
#include "progress.h"

namespace ingot::cli {

/// Shows a run's progress, with a line that stays for each evaluation.
class TrainingDisplay {
 public:
  explicit TrainingDisplay(const TrainOptions& options) : options_(options) {}

  void show(const TrainRecord& record) {
    if (!first_step_) {
      first_step_ = record.step;
      since_first_.restart();
    }
    const std::string text =
        fmt::format("step {}/{}  loss {:.4f}  {} tokens/s", record.step, options_.steps,
                    record.train_loss, format_count(record.tokens_per_second));
    if (record.validation) {
      line_.print(fmt::format("{}  validation loss {:.4f}  accuracy {:.1f}%", text,
                              record.validation->loss, 100 * record.validation->accuracy));
    }
    line_.show(static_cast<double>(record.step) / static_cast<double>(options_.steps),
               fmt::format("{}  {} left", text, format_duration(seconds_left(record))));
  }

 private:
  double seconds_left(const TrainRecord& record) const {
    const double step_seconds =
        record.step > *first_step_
            ? since_first_.seconds() / static_cast<double>(record.step - *first_step_)
            : static_cast<double>(options_.step.token_count() * options_.step.share().count) /
                  record.tokens_per_second;
    const double left = step_seconds * static_cast<double>(options_.steps - record.step);
    if (options_.max_seconds == 0) return left;
    return std::min(left, options_.max_seconds - since_start_.seconds());
  }

  const TrainOptions& options_;
  ProgressLine line_;
  Stopwatch since_start_;
  Stopwatch since_first_;
  std::optional<int64_t> first_step_;
};

}  // namespace ingot::cli
