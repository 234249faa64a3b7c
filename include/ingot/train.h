#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/chat.h"
#include "ingot/data.h"
#include "ingot/evaluate.h"
#include "ingot/model.h"
#include "ingot/schedule.h"
#include "ingot/tokenizer.h"
#include "ingot/training_step.h"

namespace ingot {

/// What to do with the output folder.
enum class StartMode {
  fresh,      ///< Refuses a folder that already holds a run or a model.
  resume,     ///< Continues its run, exactly as if that had never stopped.
  overwrite,  ///< Starts again, whatever it holds.
};

/// The state of a run after some steps, and a row of metrics.csv.
struct TrainRecord {
  int64_t step = 0;       ///< How many are done.
  double train_loss = 0;  ///< The mean of the steps since the last row.
  double learning_rate = 0;
  double gradient_norm = 0;
  double tokens_per_second = 0;  ///< Not counting the time for evaluation and saving.
  int64_t skipped_steps = 0;     ///< So far, because a gradient was not finite.
  std::optional<Evaluation> validation;
  /// What the objective reports, such as "reward". Each is a mean, as the loss is.
  std::map<std::string, double> measures = {};
};

struct TrainOptions {
  StepOptions step;
  Schedule schedule;
  int64_t steps = 2000;

  int64_t evaluate_every = 250;            ///< Steps. The last step is always evaluated.
  int64_t evaluation_tokens = 256 * 1024;  ///< The most that one evaluation scores; 0 means all.
  int64_t patience = 0;    ///< Stops after this many evaluations without a new best; 0 never does.
  double max_seconds = 0;  ///< Stops after this long; 0 never does.
  int64_t save_every = 0;  ///< Steps between checkpoints; 0 means about once a minute.
  StartMode start = StartMode::fresh;
  std::optional<ChatTemplate> chat_template;  ///< Saved beside the tokenizer.

  /// Called before the first step, with an estimate of the device memory that the run takes.
  std::function<void(size_t memory_bytes)> on_start;
  /// Called a few times a second, and after each evaluation.
  std::function<void(const TrainRecord&)> on_progress;
  /// Asked after each step. Returning true saves a checkpoint and ends the run.
  std::function<bool(int64_t steps_done)> should_stop;

  // What one process may change if a step does not fit its device, in this order.
  bool may_split_batch = false;  ///< Trades `batch` for `accumulate`. A resumed run keeps its own.
  bool may_recompute = false;    ///< As few layers as will do, in quarters; and last, offloading.
  /// Is told of such a change.
  std::function<void(const StepOptions&)> on_fit = {};

  /// Unless empty, a folder that gets each record as TensorBoard's events.
  std::filesystem::path tensorboard = {};
  /// Saved beside the tokenizer, as EmbeddingRules has them.
  std::map<std::string, std::string> embedding_files = {};
};

enum class TrainEnd { finished, no_improvement, out_of_time, interrupted };

struct TrainResult {
  TrainEnd end = TrainEnd::finished;
  TrainRecord last;
  std::optional<TrainRecord> best;  ///< Of the evaluation with the lowest loss.
  double tokens_per_second = 0;     ///< Over this call's steps, as in a record.
};

/// Trains `model` in place. `folder` becomes a Hugging Face folder with the model that scored best,
/// or a PEFT folder if it has an adapter, and also gets checkpoint.ingot, metrics.csv and loss.svg.
///
/// Every process of `options.step.group` makes this call. Only rank 0 uses the folder, all start
/// from its weights, and all stop when any is asked to.
TrainResult train(const Model& model, const Tokenizer& tokenizer, const TrainingData& data,
                  const std::filesystem::path& folder, const TrainOptions& options);

struct RunSizes {
  int64_t batch = 0;
  int64_t context = 0;
};

/// Those of the checkpoint in `folder`, if it has one.
std::optional<RunSizes> sizes_of_run(const std::filesystem::path& folder);

/// A model and how to train it.
struct Preset {
  std::string name;
  ModelConfig model;
  /// Where the tokenizer comes from. Empty means one token for each character of the data, and the
  /// vocabulary size is then only typical.
  std::string tokenizer;
  TrainOptions training;
};

std::vector<Preset> presets();
Preset find_preset(std::string_view name);

/// The preset's model, for the tokenizer's vocabulary, with the context and seed of its training.
Model new_model(const Preset& preset, const Tokenizer& tokenizer, const Device& device,
                DType dtype = DType::f32);
Model new_model(const Preset& preset, const Tokenizer& tokenizer, const Device& device, DType dtype,
                const Storage& storage);

/// For a new model of any family: Muon, and a rate that decays late. A mixture gets its balancing
/// loss.
Preset pretraining_preset(std::string name, ModelConfig config);

/// Settings for continuing a pretrained model: fewer and gentler steps than a preset's.
TrainOptions fine_tuning_options(const ModelConfig& config);
/// The same with the optimizer and the schedule that TRL gives DPO and GRPO.
TrainOptions alignment_options(const ModelConfig& config);
/// The same for an embedder, whose batch is larger, as its other rows are the negatives.
TrainOptions contrastive_options(const ModelConfig& config);

}  // namespace ingot
