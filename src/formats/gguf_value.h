#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"

namespace ingot {

class GgufReader;

/// The types of GGUF's metadata, by their numbers in a file.
enum class GgufType : uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  text,
  list,
  u64,
  i64,
  f64
};

/// One entry of a GGUF's metadata. Reading it as the wrong type, or when it is absent, is an error
/// that names the file and the key. Texts point into the mapping, and may be any bytes.
class GgufValue {
 public:
  /// An absent value.
  GgufValue(std::string source, std::string key);
  /// Takes a key and its value from `reader`, which reads `file`.
  GgufValue(GgufReader& reader, const MappedFile& file);

  const std::string& key() const { return key_; }
  bool present() const { return file_.has_value(); }
  bool is_list() const { return present() && type_ == GgufType::list; }
  /// The length of a list.
  size_t size() const;

  std::string_view text() const;
  /// Of any integer type.
  int64_t integer(int64_t least, int64_t most) const;
  /// Of any numeric type.
  double number() const;

  std::string_view text_or(std::string_view fallback) const {
    return present() ? text() : fallback;
  }
  double number_or(double fallback) const { return present() ? number() : fallback; }
  bool boolean_or(bool fallback) const;

  /// All are empty if this is absent. Booleans count as the integers 0 and 1.
  std::vector<std::string_view> texts() const;
  std::vector<int64_t> integers(int64_t least, int64_t most) const;
  std::vector<float> numbers() const;

  /// A short form for people, such as `"llama"` or `a list of 32000`.
  std::string summary() const;
  /// The type's number and then the value, as the file holds them.
  Bytes encoded() const { return encoded_; }

  /// Throws "FILE: KEY is VALUE, " followed by `reason`.
  [[noreturn]] void reject(std::string_view reason) const;
  /// For settings that change a result, and that would give a wrong one if they were ignored.
  [[noreturn]] void reject_as_unimplemented() const { reject("which is not implemented"); }

 private:
  bool holds_one(bool (*accepts)(GgufType)) const;
  void require_list(bool (*accepts)(GgufType), std::string_view items) const;

  std::string source_;
  std::string key_;
  std::optional<MappedFile> file_;
  GgufType type_ = GgufType::u8;
  GgufType item_type_ = GgufType::u8;  ///< A single value is held as a list of one.
  size_t item_count_ = 0;
  Bytes items_;
  Bytes encoded_;
};

}  // namespace ingot
