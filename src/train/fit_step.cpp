#include "train/fit_step.h"

#include <utility>

#include "ingot/error.h"

namespace ingot {
namespace {

void set_batch(StepOptions& step, int64_t batch) {
  step.accumulate = step.row_count() / batch;
  step.batch = batch;
}

/// Each takes less memory than the one before. Processes could come to differ, so they have one.
std::vector<StepOptions> ways_to_step(const TrainOptions& options, const Model& model) {
  StepOptions step = options.step;
  std::vector<StepOptions> ways{step};
  if (step.group) return ways;
  for (int64_t batch = step.batch - 1; options.may_split_batch && batch > 0; --batch) {
    if (options.step.batch % batch != 0) continue;
    set_batch(step, batch);
    ways.push_back(step);
  }
  if (!options.may_recompute) return ways;
  if (!step.recompute) {
    const size_t layer_count = model.config().layer_count;
    step.recompute = true;
    step.kept_layers = layer_count;
    for (const size_t quarters : {3, 2, 1, 0}) {
      const size_t kept = layer_count * quarters / 4;
      if (std::exchange(step.kept_layers, kept) != kept) ways.push_back(step);
    }
  }
  if (!model.device().info().is_host && !std::exchange(step.offloads, true)) ways.push_back(step);
  return ways;
}

}  // namespace

std::unique_ptr<TrainingStep> fit_step(const Model& model, const TrainOptions& options,
                                       Course& course) {
  const std::vector<StepOptions> ways = ways_to_step(options, model);
  for (size_t i = 0;; ++i) {
    try {
      auto step = std::make_unique<TrainingStep>(model, ways[i]);
      course.prepare(*step);
      if (i > 0 && options.on_fit) options.on_fit(ways[i]);
      return step;
    } catch (const OutOfMemory&) {
      if (i + 1 == ways.size()) throw;
    }
  }
}

TrainOptions with_earlier_batch(TrainOptions options, const std::filesystem::path& folder) {
  if (options.start != StartMode::resume || !options.may_split_batch || options.step.group)
    return options;
  const std::optional<RunSizes> sizes = sizes_of_run(folder);
  if (!sizes) return options;
  if (options.step.row_count() % sizes->batch == 0) set_batch(options.step, sizes->batch);
  options.may_split_batch = false;
  return options;
}

}  // namespace ingot
