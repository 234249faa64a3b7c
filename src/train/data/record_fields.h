#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/examples.h"

namespace ingot {

/// The fields of one record, with an account of which were used.
class RecordFields {
 public:
  // Templates show a tool's members in the order of the file.
  using Json = nlohmann::ordered_json;

  RecordFields(std::string_view text, const Columns& columns);

  const Json& all() const { return record_; }
  /// Tables that were saved as JSON have null in the columns that a row does not use.
  static const Json* member(const Json& object, const char* key);
  bool has(const char* key) const { return member(record_, key) != nullptr; }

  /// Null if it is blank.
  const Json* take(const char* key);
  /// A list or an object, which tables hold as text.
  Json take_nested(const char* key);
  /// A number is taken as it is written.
  std::string take_text(const char* key);
  /// A text, or else a message or a list of them.
  Json take_text_or_messages(const char* key);

  /// Of what goes unused, worded to follow "N of the records".
  void note(std::string text);
  void note_untaken();
  std::vector<std::string>& notes() { return notes_; }

  /// Throws an error that lists the fields. `wanted` follows "a record needs".
  [[noreturn]] void reject(std::string_view wanted, std::string_view example) const;

 private:
  Json record_;
  std::set<std::string> taken_;
  std::vector<std::string> notes_;
};

}  // namespace ingot
