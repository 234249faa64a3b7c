#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/runtime.h"
#include "core/stopwatch.h"
#include "model/decoder.h"
#include "ops/collective/broadcast.h"
#include "train/checkpoint.h"
#include "train/event_file.h"
#include "train/fit_step.h"
#include "train/metrics.h"
#include "train/run_folder.h"

namespace ingot {
namespace {

// Reading results back stalls the device, so it is done only for each row of the metrics, or
// sooner where steps are so slow that the display would freeze.
constexpr int64_t steps_per_record = 10;
constexpr double seconds_per_report = 0.2;
static_assert(steps_per_record <= TrainingStep::result_capacity);

// The work that a crash can lose, against the time spent saving.
constexpr double seconds_per_checkpoint = 60;

/// In f16 each skipped step halves the loss's scale, which may take this many to find its level.
int64_t max_skipped_in_a_row(DType dtype, int64_t steps) {
  return dtype == DType::f16 ? 40 : std::clamp<int64_t>(steps / 2, 2, 20);
}

/// Sums over a stretch of steps.
struct Tally {
  int64_t steps = 0;
  double loss = 0;
  double seconds = 0;
  std::map<std::string, double> measures = {};

  double mean(double total) const { return steps > 0 ? total / static_cast<double>(steps) : 0; }
};

/// Processes that differ in these would wait for each other for ever, or drift apart.
void require_agreement(ProcessGroup& group, Metadata settings, const Model& model,
                       const TrainOptions& options) {
  const Device& device = model.device();
  // Every process has to have the same names.
  for (const char* name : {"--weights", "--moments", "--decay-share"})
    settings.emplace(name, "unset");
  settings.insert({{"--device", device.name().substr(0, device.name().find(':'))},
                   {"--portable", device.runtime().options().portable_only ? "yes" : "no"},
                   {"--resume", options.start == StartMode::resume ? "yes" : "no"},
                   {"--shard", model.decoder().store() ? "yes" : "no"},
                   {"--steps", std::to_string(options.steps)},
                   {"--eval-every", std::to_string(options.evaluate_every)},
                   {"--patience", std::to_string(options.patience)},
                   {"--bucket-kib", std::to_string(options.step.bucket_bytes >> 10)}});
  for (const auto& [name, value] : settings) {
    const std::string first = broadcast_text(group, value);
    if (first == value) continue;
    fail("rank {} has {} {} and rank 0 has {}. All processes need the same data and settings.",
         group.place().rank, name, value, first);
  }
}

Metadata all_settings(const Model& model, const Course& course, const TrainOptions& options) {
  Metadata settings = settings_of(model, options);
  settings.merge(course.settings());
  return settings;
}

class Trainer {
 public:
  /// Only rank 0 has a folder.
  Trainer(const Model& model, Course& course, TrainOptions options, ProcessGroup& group,
          std::unique_ptr<RunFolder> folder)
      : model_(model),
        course_(course),
        options_(std::move(options)),
        group_(group),
        folder_(std::move(folder)),
        step_(fit_step(model, options_, course)),
        measure_names_(step_->measure_names()) {
    options_.step = step_->options();
    settings_ = all_settings(model, course, options_);
    // A run that was killed before its first checkpoint resumes from the start.
    has_checkpoint_ =
        options_.start == StartMode::resume && is_so_in_any(folder_ && folder_->has_checkpoint());
    has_checkpoint_ ? resume() : start_alike();
    if (store() != nullptr) store()->refresh();
    if (folder_ && !options_.tensorboard.empty())
      events_.emplace(options_.tensorboard, current_.step + 1);
  }

  TrainResult run() {
    if (options_.on_start) options_.on_start(step_->memory_bytes());
    std::optional<TrainEnd> end = end_by_progress();
    // A resumed run may have no step left to take, yet lack the evaluation that ends a run.
    if (end && !current_.validation) {
      records_.pop_back();
      after_step(end);
    }
    while (!end) {
      queue_step();
      end = after_step(end_by_request());
    }
    wait_for_folder();
    return {*end, records_.back(), best_, tokens_per_second(whole_run_)};
  }

 private:
  WeightStore* store() const { return model_.decoder().store().get(); }

  bool is_so_in_any(bool is_so) const {
    std::array votes{is_so ? 1.0 : 0.0};
    group_.sum(votes);
    return votes[0] > 0;
  }

  void start_alike() const {
    if (group_.place().size == 1 || store() != nullptr) return;
    for (const Holding& it : holdings_of(model_, model_.trainable_parameters()))
      it.write(group_, it.read(group_).bytes);
  }

  void resume() {
    const std::vector<SavedTensor> tensors = state();
    std::optional<OpenedCheckpoint> saved;
    if (folder_) records_ = saved.emplace(folder_->checkpoint_path(), settings_, tensors).records();
    records_ = parse_csv(broadcast_text(group_, to_csv(records_)), "rank 0's metrics");
    for (const SavedTensor& it : tensors)
      it.holding.write(group_, saved ? saved->values_of(it) : Bytes());
    for (TrainRecord& record : records_) {
      for (const std::string& name : measure_names_) record.measures.emplace(name, 0);
      note_evaluation(record);
    }
    current_ = records_.back();
  }

  std::vector<SavedTensor> state() const {
    std::vector<SavedTensor> tensors = step_->updater().saved();
    const auto [name, random] = step_->state().back();
    tensors.push_back({{name, {{random}}}, name});
    return tensors;
  }

  void queue_step() {
    const float learning_rate = options_.schedule.at(current_.step, options_.steps);
    if (unread_steps_++ == 0) since_queueing_.restart();
    const Lesson lesson = course_.lesson(current_.step);
    step_->run(lesson.batch, learning_rate);
    for (const auto& [name, value] : lesson.measures) since_record_.measures[name] += value;
    ++current_.step;
    current_.learning_rate = learning_rate;
    current_.validation.reset();
  }

  std::optional<TrainEnd> end_by_progress() const {
    if (current_.step >= options_.steps) return TrainEnd::finished;
    if (options_.patience > 0 && fruitless_evaluations_ >= options_.patience) {
      return TrainEnd::no_improvement;
    }
    return std::nullopt;
  }

  std::optional<TrainEnd> end_by_request() const {
    if (const auto end = end_by_progress()) return end;
    const bool is_asked = options_.should_stop && options_.should_stop(current_.step);
    const bool is_late = options_.max_seconds > 0 && since_start_.seconds() >= options_.max_seconds;
    std::array votes{is_asked ? 1.0 : 0.0, is_late ? 1.0 : 0.0};
    group_.sum(votes);
    if (votes[0] > 0) return TrainEnd::interrupted;
    if (votes[1] > 0) return TrainEnd::out_of_time;
    return std::nullopt;
  }

  /// Does what is due after this step: reading results, evaluating, reporting and saving.
  std::optional<TrainEnd> after_step(std::optional<TrainEnd> end) {
    const auto every = [&](int64_t steps) { return steps > 0 && current_.step % steps == 0; };
    const bool evaluating = every(options_.evaluate_every) || (end && end != TrainEnd::interrupted);
    const bool recording =
        end || evaluating || every(steps_per_record) || every(options_.save_every);
    if (!recording && !report_is_due()) return end;

    read_results();
    const bool improved = evaluating && evaluate();
    if (options_.on_progress) options_.on_progress(current_);
    if (!recording) return end;

    records_.push_back(current_);
    if (events_) events_->add(current_);
    since_record_ = {};
    if (!end) end = end_by_progress();
    const bool checkpointing =
        end || every(options_.save_every) || is_so_in_any(checkpoint_is_due(evaluating));
    // Until there is a best model, the folder gets the latest.
    if (evaluating || checkpointing) save(improved || !best_, checkpointing);
    return end;
  }

  bool report_is_due() const {
    const double step_seconds = whole_run_.mean(whole_run_.seconds);
    return whole_run_.steps == 0 ||
           step_seconds * static_cast<double>(unread_steps_) >= seconds_per_report;
  }

  /// The first model in the folder comes with a checkpoint, so that it is always known as a run.
  bool checkpoint_is_due(bool evaluating) const {
    if (evaluating && !has_checkpoint_) return true;
    return options_.save_every == 0 && since_checkpoint_.seconds() >= seconds_per_checkpoint;
  }

  void read_results() {
    if (unread_steps_ == 0) return;
    const std::vector<StepResult> results = step_->take_results();
    const double seconds = since_queueing_.seconds();
    for (const StepResult& result : results) {
      --unread_steps_;
      require_finite("loss", result.loss, current_.step - unread_steps_);
      note_gradient(result.gradient_norm, current_.step - unread_steps_);
      current_.gradient_norm = result.gradient_norm;
      since_record_.loss += result.loss;
    }
    for (size_t i = 0; i < measure_names_.size(); ++i)
      since_record_.measures[measure_names_[i]] += step_->measure_sums()[i];
    for (Tally* tally : {&since_record_, &whole_run_}) {
      tally->steps += std::ssize(results);
      tally->seconds += seconds;
    }
    current_.train_loss = since_record_.mean(since_record_.loss);
    for (const auto& [name, total] : since_record_.measures)
      current_.measures[name] = since_record_.mean(total);
    current_.tokens_per_second = tokens_per_second(since_record_);
  }

  double tokens_per_second(const Tally& tally) const {
    const auto tokens =
        static_cast<double>(tally.steps * options_.step.token_count() * group_.place().size);
    return tally.seconds > 0 ? tokens / tally.seconds : 0;
  }

  void require_finite(std::string_view name, double loss, int64_t step) {
    if (std::isfinite(loss)) return;
    wait_for_folder();
    fail("the {} is {} at step {}, so training stopped and saved nothing more. Try a lower --lr{}.",
         name, std::isnan(loss) ? "NaN" : "infinite", step,
         model_.dtype() == DType::f16 ? " or --dtype f32" : "");
  }

  void note_gradient(double norm, int64_t step) {
    skipped_in_a_row_ = std::isfinite(norm) ? 0 : skipped_in_a_row_ + 1;
    if (skipped_in_a_row_ == 0) return;
    ++current_.skipped_steps;
    if (skipped_in_a_row_ < max_skipped_in_a_row(model_.dtype(), options_.steps)) return;
    wait_for_folder();
    fail(
        "the gradients of steps {} to {} were not finite, so all of them were skipped. Training "
        "stopped and saved nothing more. Try a lower --lr.",
        step - skipped_in_a_row_ + 1, step);
  }

  /// Returns whether the model is the best so far.
  bool evaluate() {
    current_.validation = course_.validate();
    require_finite("validation loss", current_.validation->loss, current_.step);
    return note_evaluation(current_);
  }

  bool note_evaluation(const TrainRecord& record) {
    if (!record.validation) return false;
    const bool improved = !best_ || record.validation->loss < best_->validation->loss;
    if (improved) best_ = record;
    fruitless_evaluations_ = improved ? 0 : fruitless_evaluations_ + 1;
    return improved;
  }

  void save(bool with_model, bool with_checkpoint) {
    Snapshot snapshot{.records = records_};
    if (with_model) {
      const auto parameters =
          model_.adapter() ? adapter_parameters(model_) : model_.named_parameters();
      snapshot.model_parameters = read_holdings(holdings_of(model_, parameters), group_);
    }
    if (with_checkpoint) {
      HostTensors& tensors = snapshot.checkpoint.emplace(settings_, records_).tensors;
      for (const auto& [holding, first_name] : state())
        tensors[holding.name] = holding.read(group_);
      has_checkpoint_ = true;
      since_checkpoint_.restart();
    }
    if (folder_) folder_->save(std::move(snapshot));
  }

  void wait_for_folder() {
    if (folder_) folder_->wait();
  }

  const Model& model_;
  Course& course_;
  TrainOptions options_;
  ProcessGroup& group_;
  Stopwatch since_start_;
  Metadata settings_;
  std::unique_ptr<RunFolder> folder_;
  std::unique_ptr<TrainingStep> step_;
  std::vector<std::string> measure_names_;
  std::optional<EventFile> events_;

  TrainRecord current_;
  std::vector<TrainRecord> records_;
  std::optional<TrainRecord> best_;
  int64_t fruitless_evaluations_ = 0;
  int64_t skipped_in_a_row_ = 0;

  int64_t unread_steps_ = 0;
  Stopwatch since_queueing_;
  Tally since_record_;
  Tally whole_run_;
  bool has_checkpoint_ = false;
  Stopwatch since_checkpoint_;
};

}  // namespace

TrainResult follow_course(const Model& model, const Tokenizer& tokenizer, Course& course,
                          const std::filesystem::path& folder, const TrainOptions& options) {
  if (options.steps < 1) fail("a run needs at least 1 step, not {}", options.steps);
  const auto group = options.step.group ? options.step.group : ProcessGroup::alone();
  if (options.step.group)
    require_agreement(*group, all_settings(model, course, options), model, options);
  auto own_folder =
      group->place().rank == 0
          ? std::make_unique<RunFolder>(folder, options, model, tokenizer, course.has_turns())
          : nullptr;
  return Trainer(model, course, with_earlier_batch(options, folder), *group, std::move(own_folder))
      .run();
}

}  // namespace ingot
