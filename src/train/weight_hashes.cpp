#include "train/weight_hashes.h"

#include <fmt/format.h>

#include "core/hash.h"
#include "core/runtime.h"
#include "core/view.h"
#include "formats/file.h"

namespace ingot {
namespace {

// Of each matrix. More would notice a change to only its later rows, and start more slowly.
constexpr size_t hashed_bytes = size_t{16} << 10;

std::vector<std::byte> start_of(const Tensor& tensor) {
  const size_t size_bytes = size_of(tensor.dtype(), tensor.element_count());
  if (size_bytes <= hashed_bytes || !tensor.view().is_contiguous()) return tensor.to_bytes();
  std::vector<std::byte> bytes(hashed_bytes);
  tensor.device().runtime().read(tensor.view().binding(), bytes);
  return bytes;
}

}  // namespace

std::optional<WeightHashes> hash_frozen_weights(const Model& model) {
  std::string vectors;
  std::string matrices;
  for (const auto& [name, tensor] : model.named_parameters()) {
    if (tensor.requires_grad()) continue;
    vectors.append(name).append(to_string(tensor.dtype()));
    tensor.rank() == 1 ? vectors.append(text_of(tensor.to_bytes()))
                       : matrices.append(text_of(start_of(tensor)));
  }
  if (vectors.empty()) return std::nullopt;
  const auto hash = [](std::string_view text) {
    return fmt::format("of hash {:016x}", stable_hash(bytes_of(text)));
  };
  return WeightHashes{hash(vectors), hash(matrices)};
}

}  // namespace ingot
