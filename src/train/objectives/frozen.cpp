#include "train/objectives/frozen.h"

#include "core/error.h"
#include "train/weight_hashes.h"

namespace ingot {

std::string hash_of_frozen(const Model& model) {
  const std::optional<WeightHashes> hashes = hash_frozen_weights(model);
  return hashes ? hashes->vectors + " and " + hashes->matrices : "";
}

void require_beside(const Model& model, const Model& other, const char* role) {
  if (other.device() != model.device())
    fail("the {} must be loaded with the model's own Device", role);
  if (!other.trainable_parameters().empty())
    fail("the {} must be loaded without `trainable`", role);
}

}  // namespace ingot
