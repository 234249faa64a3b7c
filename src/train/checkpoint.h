#pragma once

#include <vector>

#include "formats/safetensors.h"
#include "ingot/train.h"
#include "model/host_tensor.h"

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

/// Writes the saved values into `tensors` and returns the records. Refuses other settings by name.
std::vector<TrainRecord> restore_checkpoint(const Path& path, const Metadata& settings,
                                            const std::vector<NamedTensor>& tensors);

}  // namespace ingot
