#pragma once

#include <vector>

#include "formats/file.h"
#include "ingot/model_source.h"

namespace ingot {

struct DataFiles {
  std::vector<Path> training;
  std::vector<Path> validation;
};

/// What a path that the user gave stands for. A folder of texts or examples, and a data set on the
/// hub, are divided by the words in their files' names. Anything else stands for itself.
DataFiles find_data_files(const Path& path, const HubOptions& hub);

}  // namespace ingot
