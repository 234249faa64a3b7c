#pragma once

#include <vector>

#include "formats/safetensors.h"
#include "ingot/train.h"
#include "train/updater.h"

namespace ingot {

constexpr const char* checkpoint_name = "checkpoint.ingot";

/// All that a run needs to go on exactly. Everything else follows from the number of steps done.
struct Checkpoint {
  /// What has to be the same for that, by the name that the user knows it by.
  Metadata settings;
  std::vector<TrainRecord> records;  ///< The last one has the number of steps done.
  HostTensors tensors;
};

/// All but those of the data.
Metadata settings_of(const Model& model, const TrainOptions& options);

void write_checkpoint(const Path& path, const Checkpoint& checkpoint);

/// One of any format so far, to resume from.
class OpenedCheckpoint {
 public:
  /// Refuses other settings by name, and other tensors.
  OpenedCheckpoint(const Path& path, const Metadata& settings,
                   const std::vector<SavedTensor>& tensors);

  const std::vector<TrainRecord>& records() const { return records_; }
  Bytes values_of(const SavedTensor& tensor) const { return find(tensor)->bytes; }

 private:
  const StoredTensor* find(const SavedTensor& tensor) const;

  Safetensors file_;
  std::vector<TrainRecord> records_;
};

}  // namespace ingot
