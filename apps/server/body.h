#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "formats/json.h"
#include "server/other_fields.h"

namespace ingot::server {

using Json = nlohmann::ordered_json;

/// A request's JSON. What is wrong with it is thrown as an Error that names the key.
class Body {
 public:
  /// `text` outlives this.
  explicit Body(std::string_view text);

  JsonValue operator[](std::string_view key) const { return root_[key]; }

  /// One of its values as a whole, with the keys in their order, which templates and schemas show.
  /// Null if it is absent.
  const Json& whole(const JsonValue& value);
  /// The same as text, or empty.
  std::string text_of(const JsonValue& value);

  /// Hands over the fields that nothing has looked up.
  void check_rest(const OtherFields& other_fields) const;

 private:
  std::string_view text_;
  JsonValue root_;
  Json ordered_;
  std::vector<std::string> whole_keys_;
};

/// `name` is for the error.
JsonValue required(const JsonValue& value, const char* name);

}  // namespace ingot::server
