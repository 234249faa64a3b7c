#pragma once

#include <future>
#include <optional>
#include <vector>

#include "formats/file.h"
#include "ingot/train.h"
#include "train/checkpoint.h"

namespace ingot {

/// What to save of a run, already read from the device.
struct Snapshot {
  std::vector<TrainRecord> records;
  std::optional<HostTensors> model_parameters;
  std::optional<Checkpoint> checkpoint;
};

/// A run's output folder. Files are written on another thread while training goes on.
class RunFolder {
 public:
  /// Throws if the folder's contents do not suit `start`. Changes nothing yet.
  RunFolder(Path folder, StartMode start, ModelConfig config, Tokenizer tokenizer);

  Path checkpoint_path() const { return folder_ / "checkpoint.ingot"; }

  /// Makes the folder ready for a run that starts from step 0.
  void start_afresh() const;

  /// Both wait for the previous save, and throw if it failed.
  void save(Snapshot snapshot);
  void wait();

 private:
  void write(const Snapshot& snapshot);

  Path folder_;
  ModelConfig config_;
  std::optional<Tokenizer> unsaved_tokenizer_;
  std::future<void> writing_;  // Last, so that the thread ends before what it uses.
};

}  // namespace ingot
