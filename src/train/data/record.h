#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/examples.h"

namespace ingot {

/// What one record of a file gives.
template <typename Value>
struct ReadRecord {
  std::optional<Value> value;      ///< Absent if it is skipped.
  std::vector<std::string> notes;  ///< What of it goes unused, worded to follow "N records".
};

/// Every field is used, refused by name, or named in a note.
ReadRecord<Example> read_example(std::string_view text, const ExampleFormat& format);
ReadRecord<Preference> read_preference(std::string_view text, const ExampleFormat& format);
/// The other fields are left for a reward.
ReadRecord<Prompt> read_prompt(std::string_view text, const ExampleFormat& format);

/// Whether the text is a record of some kind, right or wrong.
bool is_record(std::string_view text, const Columns& columns);

/// All that a record says, for learning a tokenizer. A conversation is an error.
std::string plain_text_of(std::string_view text, const Columns& columns);

/// Counts notes, to warn of each kind once.
class RecordNotes {
 public:
  static constexpr size_t max_kinds = 32;

  void add(const std::vector<std::string>& notes, const std::string& place);
  void print() const;

 private:
  std::map<std::string, std::pair<int64_t, std::string>> kinds_;  // With the first place.
};

}  // namespace ingot
