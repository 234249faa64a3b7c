#pragma once

#include <optional>
#include <string>

#include "ingot/examples.h"
#include "ingot/train.h"
#include "output.h"
#include "progress.h"

namespace ingot::cli {

std::string describe(const PackedExamples::Counts& counts);

/// Tells of a run: what it trains, its progress, with a line that stays for each evaluation, and
/// its result.
class TrainingReport {
 public:
  /// Sets the options' callbacks. `amount` is of the data, such as "1.2M tokens". `peak_rate` is as
  /// from `peak_rate_of`.
  TrainingReport(const Model& model, TrainOptions& options, const std::string& amount,
                 double peak_rate);

  Json to_json(const TrainResult& result, const std::string& folder) const;
  std::string summarize(const TrainResult& result, const std::string& folder) const;

  /// Clears the line of progress.
  void finish() { line_.reset(); }

 private:
  void show(const TrainRecord& record);
  double seconds_left(const TrainRecord& record) const;

  const Model& model_;
  const TrainOptions& options_;
  double peak_tokens_per_second_;  // Of all processes at that rate, or 0.
  std::optional<ProgressLine> line_{std::in_place};
  size_t memory_bytes_ = 0;
  Stopwatch since_start_;
  Stopwatch since_first_;
  std::optional<int64_t> first_step_;
};

}  // namespace ingot::cli
