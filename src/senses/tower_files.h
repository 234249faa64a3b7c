#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/gguf.h"
#include "formats/json.h"
#include "formats/safetensors.h"
#include "ingot/nn.h"

namespace ingot {

/// A tensor's or a module's name in a folder, without any "model.", and in an mmproj file.
struct StoredName {
  std::string folder;
  std::string gguf = {};

  /// Both longer by a part.
  StoredName operator/(const StoredName& part) const;
  StoredName operator/(const std::string& part) const { return *this / StoredName{part, part}; }
};

/// A module or a parameter of each of a stack's blocks. One with no stored name is all zeros.
struct BlockName {
  std::string_view ours;
  StoredName stored;
};

/// The settings and the weights of a model's towers. What it gives is frozen, and on its device.
class TowerFiles {
 public:
  TowerFiles(const ModelSource& folder, Device device, DType dtype);
  TowerFiles(const Gguf& mmproj, Device device, DType dtype);

  bool is_gguf() const { return mmproj_.has_value(); }
  const Device& device() const { return device_; }
  DType dtype() const { return dtype_; }

  // Each is absent in the other format.
  const JsonValue& config() const { return config_; }
  /// "image_processor" or "feature_extractor".
  JsonValue processor(std::string_view kind) const;
  GgufValue metadata(std::string_view key) const;

  /// From whichever format it has. The key may be empty, and follows "clip.".
  int64_t size(const JsonValue& json, std::string_view key, int64_t fallback) const;
  float number(const JsonValue& json, std::string_view key, double fallback) const;

  bool has(const StoredName& name) const;
  const Shape& shape_of(const StoredName& name) const;
  /// The file may split any dimension but the first into several.
  Tensor take(const StoredName& name, const Shape& shape, DType dtype = DType::f32);
  /// For a module. It may not outlive this, nor may the next.
  ParameterSource module(const StoredName& name);
  /// For a Stack, whose blocks have their numbers after `prefix`.
  ParameterSource blocks(const StoredName& prefix, std::vector<BlockName> names);

  /// Tells these weights from others, by a sample of what has been taken.
  uint64_t fingerprint() const { return fingerprint_; }

 private:
  const std::string& own(const StoredName& name) const {
    return is_gguf() ? name.gguf : name.folder;
  }
  const StoredTensor& find(const StoredName& name) const;
  Tensor take(const StoredName& name, const ParameterInfo& info);

  std::string name_;
  Device device_;
  DType dtype_;
  std::optional<Gguf> mmproj_;
  std::vector<MappedFile> files_;
  StoredTensors tensors_;
  JsonValue config_;
  JsonValue processors_;
  JsonValue only_processor_;
  uint64_t fingerprint_ = 0;
};

}  // namespace ingot
