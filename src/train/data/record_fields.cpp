#include "train/data/record_fields.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "formats/ascii.h"
#include "formats/json.h"
#include "text/utf8.h"
#include "text/words.h"
#include "train/data/record.h"

namespace ingot {
namespace {

using Json = RecordFields::Json;

Json parse(std::string_view text) {
  require_utf8(text, "the record");
  Json record;
  try {
    record = Json::parse(text);
  } catch (const Json::exception& error) {
    // The parser counts lines from the start of the record, so its own place is left out. So is
    // what it read last, which may end within a character.
    std::string_view message = error.what();
    message = message.substr(0, message.find("; last read"));
    fail("the record is not valid JSON:{:.200}", message.substr(message.find(':') + 1));
  }
  return record;
}

/// A table's header has been put in lower case.
Json renamed(Json record, const Columns& columns) {
  if (columns.empty() || !record.is_object()) return record;
  Json moved = Json::object();
  for (const auto& [ours, theirs] : columns) {
    const auto found = record.find(record.contains(theirs) ? theirs : lower_case(theirs));
    if (!theirs.empty() && found != record.end()) moved[ours] = *found;
  }
  for (const auto& [ours, theirs] : columns) {
    if (record.erase(theirs) == 0) record.erase(lower_case(theirs));
    record.erase(ours);
  }
  record.update(moved);
  return record;
}

bool is_blank(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

Json parse_nested(const std::string& text, const char* key) {
  JsonValue::parse(text, fmt::format("the text in {:?}", key));  // Checks its depth.
  return Json::parse(text);
}

bool is_message(const Json& value) { return value.contains("role") || value.contains("from"); }

}  // namespace

RecordFields::RecordFields(std::string_view text, const Columns& columns)
    : record_(renamed(parse(text), columns)) {}

const Json* RecordFields::member(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json* RecordFields::take(const char* key) {
  taken_.emplace(key);
  const Json* value = member(record_, key);
  return value == nullptr || is_blank(*value) ? nullptr : value;
}

Json RecordFields::take_nested(const char* key) {
  const Json* value = take(key);
  if (value == nullptr || !value->is_string()) return value != nullptr ? *value : Json();
  const std::string& text = value->get_ref<const std::string&>();
  return text.find_first_of("[{") == std::string::npos ? *value : parse_nested(text, key);
}

std::string RecordFields::take_text(const char* key) {
  const Json* value = take(key);
  if (value == nullptr) return "";
  if (value->is_number()) return value->dump();
  if (!value->is_string()) fail("{:?} is not a string", key);
  return value->get<std::string>();
}

Json RecordFields::take_text_or_messages(const char* key) {
  const Json* value = take(key);
  if (value != nullptr && value->is_array()) return *value;
  if (value != nullptr && is_message(*value)) return Json::array({*value});
  if (value != nullptr && !value->is_string() && !value->is_number())
    fail("{:?} is neither a string nor a list of messages", key);
  std::string text = take_text(key);
  // A reply may well be JSON of another kind.
  if (!trim(text).starts_with('[') || text.find(R"("role")") == std::string::npos ||
      !Json::accept(text)) {
    return text;
  }
  Json messages = parse_nested(text, key);
  const auto is_whole = [](const Json& it) {
    return it.contains("role") && it.contains("content");
  };
  return std::ranges::all_of(messages, is_whole) ? messages : Json(text);
}

void RecordFields::note(std::string text) {
  if (std::ranges::count(notes_, text) == 0 && notes_.size() < RecordNotes::max_kinds)
    notes_.push_back(std::move(text));
}

void RecordFields::note_untaken() {
  for (const auto& [key, value] : record_.items()) {
    if (!taken_.contains(key) && !is_blank(value))
      note(fmt::format("have {:.80?}, which is not used", key));
  }
}

void RecordFields::reject(std::string_view wanted, std::string_view example) const {
  std::vector<std::string> keys;
  if (record_.is_object()) {
    for (const auto& [key, value] : record_.items()) keys.push_back(fmt::format("{:.80?}", key));
  }
  if (keys.empty()) fail("a record needs {}", wanted);
  fail("a record needs {}. This one has {:.400}. Say which is which, as in --columns {}.", wanted,
       fmt::to_string(fmt::join(keys, ", ")), example);
}

}  // namespace ingot
