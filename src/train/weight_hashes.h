#pragma once

#include <optional>
#include <string>

#include "ingot/model.h"

namespace ingot {

/// Each such as "of hash 00c0ffee00c0ffee".
struct WeightHashes {
  std::string vectors;   ///< Of their values, and of all the names and types.
  std::string matrices;  ///< Of the start of each.
};

/// Nothing if every weight is trained.
std::optional<WeightHashes> hash_frozen_weights(const Model& model);

}  // namespace ingot
