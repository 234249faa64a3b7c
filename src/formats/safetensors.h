#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"
#include "ingot/dtype.h"
#include "ingot/model_source.h"
#include "ingot/shape.h"

namespace ingot {

/// A row-major array whose bytes are owned elsewhere.
struct StoredTensor {
  std::string type;  ///< As safetensors or GGUF spells it, such as "BF16".
  Shape shape;
  Bytes bytes;
  /// For a tensor that other tensors hold between them, and which so has no `bytes`. It writes some
  /// rows, counted through all but the last dimension, in its own type or a floating-point one.
  std::function<void(int64_t first_row, int64_t row_count, DType, std::byte*)> unpack = {};

  /// Absent for the types that a Tensor cannot have.
  std::optional<DType> dtype() const;
};

std::string stored_type(DType dtype);

using StoredTensors = std::map<std::string, StoredTensor>;
using Metadata = std::map<std::string, std::string>;

/// Mapped safetensors files. Every size and offset is checked on opening.
class Safetensors {
 public:
  static Safetensors open_file(const Path& path);
  /// A model's model.safetensors, or else the shards that its index lists.
  static Safetensors open_model(const ModelSource& source);

  /// Their bytes last as long as this object.
  const StoredTensors& tensors() const { return tensors_; }
  const Metadata& metadata() const { return metadata_; }
  const std::vector<MappedFile>& files() const { return files_; }

 private:
  void add_file(const MappedFile& file);

  std::vector<MappedFile> files_;
  StoredTensors tensors_;
  Metadata metadata_;
};

void write_safetensors(const Path& path, const StoredTensors& tensors, const Metadata& metadata);
/// For tensors that come without their bytes: `write_tensor` appends those of each in turn.
void write_safetensors(
    const Path& path, const StoredTensors& tensors, const Metadata& metadata,
    const std::function<void(const std::string& name, const File& file)>& write_tensor);

}  // namespace ingot
