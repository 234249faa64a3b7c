#pragma once

#include <future>
#include <optional>
#include <vector>

#include "formats/file.h"
#include "ingot/train.h"
#include "model/adapter.h"
#include "train/checkpoint.h"

namespace ingot {

/// What to save of a run, already read from the device.
struct Snapshot {
  std::vector<TrainRecord> records;
  std::optional<HostTensors> model_parameters;  ///< Or those of its adapter alone.
  std::optional<Checkpoint> checkpoint;
};

/// A run's output folder. Files are written on another thread while training goes on.
class RunFolder {
 public:
  /// Throws if the folder's contents do not suit how the run starts. Changes nothing yet.
  RunFolder(Path folder, const TrainOptions& options, const Model& model, Tokenizer tokenizer);

  Path checkpoint_path() const { return folder_ / "checkpoint.ingot"; }
  bool has_checkpoint() const { return is_file(checkpoint_path()); }

  /// Makes the folder ready for a run that starts from step 0.
  void start_afresh() const;

  /// Both wait for the previous save, and throw if it failed.
  void save(Snapshot snapshot);
  void wait();

 private:
  void write(const Snapshot& snapshot);
  void write_weights(const HostTensors& parameters);

  Path folder_;
  ModelConfig config_;
  LinearShapes adaptable_layers_;
  std::optional<Lora> adapter_;
  std::optional<ChatTemplate> chat_template_;
  std::optional<Tokenizer> unsaved_tokenizer_;
  std::future<void> writing_;  // Last, so that the thread ends before what it uses.
};

}  // namespace ingot
