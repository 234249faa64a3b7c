#pragma once

#include "formats/safetensors.h"
#include "ingot/train.h"

namespace ingot {

struct Lesson {
  Batch batch;
  std::map<std::string, double> measures = {};
};

/// Where a run's batches come from, and how it is validated.
class Course {
 public:
  virtual ~Course() = default;

  /// What has to be the same for a run to resume.
  virtual Metadata settings() const = 0;
  /// Whether it teaches the turns of a chat template.
  virtual bool has_turns() const = 0;

  /// Takes what memory it needs beside this step, before any lesson. A failure is OutOfMemory.
  virtual void prepare(const TrainingStep& /*step*/) {}
  /// This process's part. It depends only on the step's number and the model's weights.
  virtual Lesson lesson(int64_t step) = 0;
  virtual Evaluation validate() = 0;
};

/// `train` for any course.
TrainResult follow_course(const Model& model, const Tokenizer& tokenizer, Course& course,
                          const std::filesystem::path& folder, const TrainOptions& options);

}  // namespace ingot
