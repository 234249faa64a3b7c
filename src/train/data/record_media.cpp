#include "train/data/record_media.h"

#include <deque>

#include "core/error.h"
#include "formats/base64.h"
#include "text/words.h"

namespace ingot {
namespace {

using Json = RecordFields::Json;

constexpr auto member = RecordFields::member;

/// A path or a URL, from any of the forms that parts and lists have. Null if there is none.
const Json* find_place(const Json& value) {
  if (!value.is_object()) return value.is_string() ? &value : nullptr;
  for (const char* key : {"image", "audio", "image_url", "audio_url", "url", "path"}) {
    if (const Json* inner = member(value, key)) return find_place(*inner);
  }
  return nullptr;
}

Percept read_percept(const Senses& senses, bool is_picture, const std::string& place,
                     const Path& folder) {
  const std::optional<std::string> inline_bytes = from_data_url(place);
  if (!inline_bytes && (place.starts_with("data:") || place.find("://") != std::string::npos))
    fail("{:.80?} is neither a file's path nor a data URL in base64, and nothing is fetched",
         place);
  const std::string name = inline_bytes ? "a data URL" : (folder / place).string();
  const std::string bytes = inline_bytes ? *inline_bytes : read_file(name);
  return is_picture ? senses.see(Image::decode(bytes, name))
                    : senses.hear(Sound::decode(bytes, name, Senses::max_seconds));
}

/// A data set's pixels would not fit in memory.
Percept forgetful_percept(bool is_picture, const std::string& place, const ExampleFormat& format) {
  if (!format.senses)
    fail(
        "the record has a picture or a sound, which only `train --from` with the usual --objective "
        "takes");
  const auto read = [=, senses = format.senses(), folder = format.folder] {
    return read_percept(senses, is_picture, place, folder);
  };
  Percept percept = read();
  percept.rows = [read, place, hash = percept.hash] {
    const Percept again = read();
    if (again.hash != hash) fail("{:.200} has changed since the run started", place);
    return again.rows();
  };
  return percept;
}

/// What a record lists beside its messages.
std::deque<std::string> take_listed(RecordFields& record, const std::string& kind) {
  std::deque<std::string> places;
  for (const std::string& key : {kind, kind + "s"}) {
    const Json* given = record.take(key.c_str());
    if (given == nullptr) continue;
    const Json value = given->is_string() && given->get<std::string>().starts_with("[\"")
                           ? record.take_nested(key.c_str())
                           : *given;
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      if (find_place(item) == nullptr) fail("{:?} should have the paths of files", key);
      places.push_back(*find_place(item));
    }
  }
  return places;
}

/// ShareGPT's records mark the places in their texts, with a line of their own.
Json split_at_marks(const Json& content, const std::string& kind) {
  const std::string mark = "<" + kind + ">";
  Json parts = Json::array();
  for (const Json& part :
       content.is_string() ? Json::array({Json{{"type", "text"}, {"text", content}}}) : content) {
    const Json* text = part.is_object() ? member(part, "text") : nullptr;
    if (text == nullptr || !text->is_string() ||
        text->get<std::string>().find(mark) == std::string::npos) {
      parts.push_back(part);
      continue;
    }
    const std::string whole =
        replace_all(replace_all(text->get<std::string>(), mark + "\n", mark), "\n" + mark, mark);
    for (size_t begin = 0, end = 0; end != std::string::npos; begin = end + mark.size()) {
      end = whole.find(mark, begin);
      if (begin < std::min(end, whole.size()))
        parts.push_back({{"type", "text"}, {"text", whole.substr(begin, end - begin)}});
      if (end != std::string::npos) parts.push_back({{"type", kind}});
    }
  }
  return parts;
}

/// Empty for a part of another kind.
std::string kind_of(const Json& part) {
  const Json* type = part.is_object() ? member(part, "type") : nullptr;
  for (const char* kind : {"image", "audio"}) {
    if (type != nullptr && (*type == kind || *type == std::string(kind) + "_url")) return kind;
  }
  return {};
}

/// Gives each listed file to a part that has none, or else puts them all before the first question.
void place_listed(Json& messages, std::deque<std::string> places, const std::string& kind) {
  const size_t count = places.size();
  Json* first = nullptr;
  for (Json& message : messages) {
    if (message["role"] != "user" || count == 0) continue;
    Json& parts = message["content"] = split_at_marks(message["content"], kind);
    if (first == nullptr) first = &parts;
    for (Json& part : parts) {
      if (kind_of(part) != kind || find_place(part) != nullptr) continue;
      if (places.empty())
        fail("the record lists {} {} files, and its messages have more", count, kind);
      part["path"] = places.front();
      places.pop_front();
    }
  }
  if (places.empty()) return;
  if (places.size() < count || first == nullptr)
    fail("the record lists {} {} files, and its messages have {}", count, kind,
         count - places.size());
  for (; !places.empty(); places.pop_back())
    first->insert(first->begin(), Json{{"type", kind}, {"path", places.back()}});
}

}  // namespace

std::vector<Percept> take_media(Json& messages, RecordFields& record, const ExampleFormat& format) {
  for (const char* kind : {"image", "audio"})
    place_listed(messages, take_listed(record, kind), kind);
  std::vector<Percept> percepts;
  for (Json& message : messages) {
    if (!message.contains("content") || !message["content"].is_array()) continue;
    for (Json& part : message["content"]) {
      const std::string kind = kind_of(part);
      if (kind.empty()) continue;
      if (find_place(part) == nullptr)
        fail(
            "a part of the type {0:?} has no file. Give it a \"path\", or list the files under "
            "\"{0}s\".",
            kind);
      percepts.push_back(forgetful_percept(kind == "image", *find_place(part), format));
      part = {{"type", kind}};
    }
  }
  return percepts;
}

}  // namespace ingot
