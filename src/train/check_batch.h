#pragma once

#include "ingot/data.h"
#include "ingot/model.h"

namespace ingot {

/// Throws if an input, or a target that counts, is outside the model's vocabulary.
inline void check_batch(const Model& model, const Batch& batch) {
  model.check_ids(batch.inputs);
  for (const int32_t& target : batch.targets) {
    if (target != ignored_target) model.check_ids({&target, 1});
  }
}

}  // namespace ingot
