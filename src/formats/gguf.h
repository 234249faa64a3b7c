#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"
#include "formats/gguf_value.h"
#include "ingot/dtype.h"
#include "ingot/shape.h"

// GGUF is llama.cpp's model file: typed metadata, a table of tensors, and their aligned bytes.

namespace ingot {

class ModelSource;

struct GgufTensor {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;  ///< Outermost first, which is the reverse of the file's order.
  Bytes bytes;  ///< Unused by `write_gguf`.
};

/// A mapped GGUF file of version 2 or 3. Every count, length and offset is checked on opening.
class Gguf {
 public:
  /// Any part of a split file opens them all, with the metadata of the first.
  explicit Gguf(const Path& path);
  /// The same for a source's GGUF, whose weights may have been left on the hub.
  static Gguf open(const ModelSource& source);

  const std::string& name() const { return name_; }
  /// The part with the metadata.
  const MappedFile& file() const { return files_.front(); }
  const std::vector<MappedFile>& files() const { return files_; }

  /// Absent if the file has no such key. A value keeps the file mapped.
  GgufValue operator[](std::string_view key) const;
  const std::map<std::string, GgufValue, std::less<>>& metadata() const { return metadata_; }

  /// In the file's order. If one has a type that is not implemented, this throws and names it,
  /// while the metadata can still be read.
  const std::vector<GgufTensor>& tensors() const;

 private:
  /// Maps the file of that name beside the one that is being opened, if there is one.
  using MapNeighbour = std::function<std::optional<MappedFile>(const Path& name)>;

  /// That file alone.
  explicit Gguf(const MappedFile& file);
  static Gguf open_parts(const MappedFile& named, const MapNeighbour& map_neighbour);
  void append(const Gguf& part);

  std::string name_;
  std::vector<MappedFile> files_;
  std::map<std::string, GgufValue, std::less<>> metadata_;
  std::vector<GgufTensor> tensors_;
  size_t tensor_count_ = 0;  // With those whose types are not implemented.
  std::string refusal_;
};

/// Metadata to write, in the types that llama.cpp expects. Setting a key again replaces its value.
class GgufMetadata {
 public:
  void set_text(const std::string& key, std::string_view text);
  /// As u32.
  void set_integer(const std::string& key, int64_t value);
  /// As f32.
  void set_number(const std::string& key, double value);
  void set_boolean(const std::string& key, bool value);
  void set_texts(const std::string& key, std::span<const std::string> texts);
  void set_integers(const std::string& key, std::span<const int32_t> values);
  void set_numbers(const std::string& key, std::span<const float> values);
  /// Takes a value from another file, with its key and type.
  void copy(const GgufValue& value);

  /// By key: the type's number and then the value, as a file holds them.
  const std::map<std::string, std::string>& encoded() const { return encoded_; }

 private:
  std::map<std::string, std::string> encoded_;
};

/// Replaces the file atomically. `write_tensor` is called for each index in turn, and appends
/// that tensor's bytes, in as many pieces as it likes.
void write_gguf(const Path& path, const GgufMetadata& metadata,
                const std::vector<GgufTensor>& tensors,
                const std::function<void(size_t index, const File& file)>& write_tensor);

}  // namespace ingot
