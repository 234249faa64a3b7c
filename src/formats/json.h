#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "formats/file.h"
#include "formats/key_list.h"

namespace ingot {

/// Parsing takes time and memory in proportion to these, and the parser has no limits of its own.
struct JsonLimits {
  int64_t depth = 64;
  /// The largest tokenizers have half as many. Each takes up to 200 bytes once it is parsed.
  int64_t values = 1 << 22;
  int64_t keys = INT64_MAX;
};

/// A place in a JSON document. Reading it as the wrong type is an error that names the file and
/// the key. A missing member and `null` are both absent, and so is everything beneath them.
class JsonValue {
 public:
  /// `source` names the text in errors.
  static JsonValue parse(std::string_view text, std::string source, const JsonLimits& limits = {});
  static JsonValue read(const Path& path);

  /// An absent value.
  JsonValue() = default;

  bool present() const;
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;

  JsonValue operator[](std::string_view key) const;
  /// Of a list, and its first item.
  size_t size() const;
  JsonValue front() const;
  /// Both are empty if this is absent.
  std::vector<JsonValue> items() const;
  std::vector<std::pair<std::string, JsonValue>> members() const;

  const std::string& text() const;
  int64_t integer(int64_t least, int64_t most) const;
  double number() const;

  std::string text_or(std::string_view fallback) const;
  double number_or(double fallback) const { return present() ? number() : fallback; }
  bool boolean_or(bool fallback) const;

  /// Its path from the top, such as "a.b[0]", and its JSON.
  const std::string& key() const { return key_; }
  std::string dump() const;
  /// Whether the list has NAME=JSON for this member, with 1 for 1.0.
  bool is_among(KeyList settings) const;

  /// A copy that notes which members are looked up, through it and through all that it gives.
  JsonValue watched() const;
  /// Of a watched object: what is present and was never looked up, at any depth of what was.
  /// Members with `harmless` names are passed over.
  std::vector<JsonValue> unread(KeyList harmless = {}) const;

  /// Throws "FILE: KEY is VALUE, " followed by `reason`.
  [[noreturn]] void reject(std::string_view reason) const;
  /// The same words.
  std::string described(std::string_view reason) const;
  /// For settings that change a result, and that would give a wrong one if they were ignored.
  [[noreturn]] void reject_as_unimplemented() const { reject("which is not implemented"); }

 private:
  struct Document;
  JsonValue child(const nlohmann::json* value, std::string key) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_ = nullptr;
  std::string key_;
  std::shared_ptr<std::unordered_set<const nlohmann::json*>> looked_up_;
};

}  // namespace ingot
