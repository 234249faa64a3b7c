#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/json.h"
#include "formats/safetensors.h"

namespace ingot {

struct JoinedMatrices {
  std::vector<std::string> warnings;
  /// Some programs give each matrix that they pack a bias of zeros, which the model has no place
  /// for.
  std::set<std::string> spare_biases;
  bool has_fp8 = false;
};

/// Replaces the tensors that hold each quantized matrix by one that unpacks it, as config.json's
/// `quantization_config` describes them. It reads no values.
JoinedMatrices join_quantized_matrices(const JsonValue& settings, const std::string& source,
                                       StoredTensors& tensors);

}  // namespace ingot
