#pragma once

#include "formats/file.h"
#include "ingot/train.h"

namespace ingot {

/// A new file of TensorBoard's events in a folder, to which records are added as they come.
class EventFile {
 public:
  /// TensorBoard drops what the folder's older files say of this step and later ones.
  EventFile(const Path& folder, int64_t first_step);

  void add(const TrainRecord& record) const;

 private:
  void write(int64_t step, const std::string& content) const;

  File file_;
};

}  // namespace ingot
