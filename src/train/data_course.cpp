#include <fmt/format.h>

#include "train/course.h"
#include "train/memory_hint.h"

namespace ingot {
namespace {

class DataCourse final : public Course {
 public:
  DataCourse(const TrainingData& data, const TrainOptions& options)
      : data_(data), options_(options) {}

  Metadata settings() const override {
    return {{"--data", fmt::format("of {} tokens (hash {:016x})",
                                   data_.training_token_count() + data_.validation_token_count(),
                                   data_.fingerprint())}};
  }

  bool has_turns() const override { return data_.is_packed(); }

  void prepare(const TrainingStep& step) override {
    const int64_t batch = std::min(step.options().batch, validation_rows().count);
    with_memory_hint(step.options(), [&] { evaluator_.emplace(step, batch); });
  }

  Lesson lesson(int64_t number) override {
    const StepOptions& step = options_.step;
    const int64_t row_count = step.row_count() * step.share().count;
    return {data_.batch(step.seed, number, row_count, step.context, step.share())};
  }

  Evaluation validate() override {
    return evaluator_.value()(validation_rows(), options_.evaluation_tokens);
  }

 private:
  ScoredRows validation_rows() const { return data_.validation_rows(options_.step.context); }

  const TrainingData& data_;
  const TrainOptions& options_;
  std::optional<Evaluator> evaluator_;
};

}  // namespace

TrainResult train(const Model& model, const Tokenizer& tokenizer, const TrainingData& data,
                  const std::filesystem::path& folder, const TrainOptions& options) {
  data.require_context(options.step.context);
  model.check_ids(data.sample());
  TrainOptions own = options;
  own.step.packed = data.is_packed();
  own.step.percept_depth = data.percept_depth();
  DataCourse course(data, own);
  return follow_course(model, tokenizer, course, folder, own);
}

}  // namespace ingot
