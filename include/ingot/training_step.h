#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ingot/data.h"
#include "ingot/graph.h"
#include "ingot/model.h"
#include "ingot/objective.h"
#include "ingot/optimizer.h"
#include "ingot/process_group.h"

namespace ingot {

class Updater;

enum class OptimizerKind { adamw, sgd, muon };

struct StepOptions {
  int64_t batch = 12;  ///< Rows that go through the model together.
  int64_t context = 64;
  int64_t accumulate = 1;  ///< Batches whose gradients make up one step.
  float dropout = 0;
  bool recompute = false;  ///< As in ForwardOptions.
  uint64_t seed = 1337;
  bool packed = false;  ///< Batches hold packed examples. `train` sets it to suit its data.

  OptimizerKind optimizer = OptimizerKind::adamw;
  float beta1 = 0.9F;  ///< Also SGD's momentum.
  float beta2 = 0.99F;
  float weight_decay = 0.1F;
  float max_gradient_norm = 1;  ///< 0 turns clipping off.

  /// The processes that take each step together, if any. Each brings `row_count` rows of its own.
  std::shared_ptr<ProcessGroup> group;
  /// Gradients are summed over them this much at a time. Less starts sooner in the backward pass;
  /// more has less overhead for each byte.
  size_t bucket_bytes = size_t{32} << 20;

  std::shared_ptr<const Objective> objective = {};  ///< Null for the next token's cross-entropy.
  size_t kept_layers = 0;                           ///< As in ForwardOptions, as is the next.
  bool offloads = false;
  MomentType moments = MomentType::f32;
  int64_t percept_depth = 0;  ///< As TrainingData gives it. `train` sets it.
  bool fp8_products = false;  ///< As in ForwardOptions.

  Share share() const { return group ? Share{group->place().rank, group->place().size} : Share{}; }
  /// What `--dtype` calls the step of a model that computes in `own`.
  DType stated_dtype(DType own) const { return fp8_products ? DType::fp8 : own; }
  int64_t row_count() const { return accumulate * batch; }
  int64_t token_count() const { return row_count() * context; }
};

struct StepResult {
  float loss;           ///< The mean over all counted targets, before the update.
  float gradient_norm;  ///< Before clipping. Not finite if the update was skipped.
};

/// A whole step, from the forward passes to the update, captured once and replayed.
class TrainingStep {
 public:
  /// How many steps may be queued before the results of the oldest are lost.
  static constexpr int64_t result_capacity = 16;

  TrainingStep(Model model, const StepOptions& options);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  /// Queues a step on `accumulate * batch` rows, and returns without waiting for it.
  void run(const Batch& batch, float learning_rate);

  /// Waits, and returns the results of the steps since the last call, oldest first.
  std::vector<StepResult> take_results();
  /// Each of the objective's measures, summed over those steps.
  const std::vector<double>& measure_sums() const { return measure_sums_; }

  std::vector<std::string> measure_names() const { return objective_->measure_names(); }

  /// With the model's trainable parameters, all that is needed to resume exactly. What is sharded
  /// or streamed has no memory here, and only `train` saves it.
  std::vector<NamedTensor> state() const;
  /// For the library's own use.
  const Updater& updater() const { return *updater_; }

  const Model& model() const { return model_; }
  const StepOptions& options() const { return options_; }
  const Graph& graph() const { return graph_; }

  /// The device memory of the parameters, the optimizer's state and all that a step makes.
  size_t memory_bytes() const;

 private:
  void queue_step();
  std::vector<RandomKey> draw_keys() const;
  void write_shares(const Batch& batch);

  Model model_;
  StepOptions options_;
  std::shared_ptr<const Objective> objective_;
  std::shared_ptr<Updater> updater_;
  Random random_;
  Fields fields_;   // Each is [accumulate, batch, context].
  Tensor shares_;   // Each batch's share of what the objective counts in all the processes.
  Tensor results_;  // For each step, the newest last: the loss, the measures and the norm.
  Graph graph_;

  std::vector<float> written_shares_;
  std::vector<double> measure_sums_;
  int64_t untaken_count_ = 0;
};

}  // namespace ingot
