#pragma once

#include <future>
#include <optional>
#include <vector>

#include "formats/output_folder.h"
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

/// A run's output folder. Files are written on another thread while training goes on. What the
/// folder held stays until the first snapshot, which must have both the model and the checkpoint.
class RunFolder {
 public:
  /// Throws if the folder's contents do not suit how the run starts.
  RunFolder(Path folder, const TrainOptions& options, const Model& model, Tokenizer tokenizer,
            bool learns_turns);

  Path checkpoint_path() const { return folder_.path() / checkpoint_name; }
  bool has_checkpoint() const { return is_file(checkpoint_path()); }

  /// Both wait for the previous save, and throw if it failed.
  void save(Snapshot snapshot);
  void wait();

 private:
  void check_contents(StartMode start) const;
  void write(const Snapshot& snapshot);
  void write_weights(const HostTensors& parameters, const Path& staging);

  OutputFolder folder_;
  ModelConfig config_;
  AdapterSites sites_;
  std::optional<Lora> adapter_;
  std::optional<ChatTemplate> chat_template_;
  std::map<std::string, std::string> embedding_files_;
  std::optional<Tokenizer> unsaved_tokenizer_;
  FileNames earlier_;          // What the next save replaces.
  std::future<void> writing_;  // Last, so that the thread ends before what it uses.
};

}  // namespace ingot
