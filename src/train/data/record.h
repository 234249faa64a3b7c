#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/examples.h"

namespace ingot {

/// What one record of a file of examples gives.
struct ReadRecord {
  std::optional<Example> example;  ///< Absent if it is skipped.
  std::vector<std::string> notes;  ///< What of it goes unused, worded to follow "N records".
};

/// Every field is used, refused by name, or named in a note.
ReadRecord read_record(std::string_view text, const ExampleFormat& format);

/// Whether the text is a record of some kind, right or wrong.
bool is_record(std::string_view text);

/// All that a record says, for learning a tokenizer. A conversation is an error.
std::string plain_text_of(std::string_view text);

/// Counts notes, to warn of each kind once.
class RecordNotes {
 public:
  void add(const std::vector<std::string>& notes, const std::string& place);
  void print() const;

 private:
  std::map<std::string, std::pair<int64_t, std::string>> kinds_;  // With the first place.
};

}  // namespace ingot
