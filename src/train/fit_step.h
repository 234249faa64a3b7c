#pragma once

#include "train/course.h"

namespace ingot {

/// The fastest step that `options` allow, and beside which the course can prepare.
std::unique_ptr<TrainingStep> fit_step(const Model& model, const TrainOptions& options,
                                       Course& course);

/// With the batch of the checkpoint in `folder`, if the run resumes and that was left to it.
TrainOptions with_earlier_batch(TrainOptions options, const std::filesystem::path& folder);

}  // namespace ingot
