#include "train/data/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/ascii.h"
#include "formats/json.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {
namespace {

// Templates show a tool's members in the order of the file.
using Json = nlohmann::ordered_json;
using Part = MarkedChat::Omission::Part;

constexpr auto pairs =
    std::to_array<std::pair<const char*, const char*>>({{"prompt", "completion"},
                                                        {"prompt", "response"},
                                                        {"question", "answer"},
                                                        {"instruction", "output"},
                                                        {"instruction", "response"}});
// Training without these would teach something else than the record means.
constexpr std::array unimplemented{"image", "images", "audio",           "audios",
                                   "video", "videos", "completion_mask", "history"};
constexpr std::array known_roles{"system", "developer", "user", "assistant", "tool"};
constexpr size_t max_note_kinds = 32;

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

/// Tables that were saved as JSON have null in the columns that a row does not use.
const Json* member(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

bool is_blank(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

const std::pair<const char*, const char*>* find_pair(const Json& record) {
  // A "text" beside the other spellings is what they were made into.
  const bool has_text = member(record, "text") != nullptr;
  const auto found = std::ranges::find_if(pairs, [&](const auto& keys) {
    return member(record, keys.first) != nullptr && member(record, keys.second) != nullptr &&
           (!has_text || &keys == pairs.data());
  });
  return found == pairs.end() ? nullptr : &*found;
}

Json as_messages(const Json& part, const char* key, const char* role) {
  if (part.is_array()) return part;
  if (!part.is_string()) fail("{:?} is neither a string nor a list of messages", key);
  return Json::array({Json{{"role", role}, {"content", part}}});
}

class Reader {
 public:
  Reader(std::string_view text, const ExampleFormat& format)
      : record_(parse(text)), format_(format) {}

  ReadRecord read() && {
    for (const char* key : unimplemented) {
      if (take(key) != nullptr) fail("the record has {:?}, which is not implemented", key);
    }
    if (is_bad_answer()) return {{}, {"have a false \"label\", and are skipped"}};
    result_.example = read_example();
    if (!result_.example) return {{}, {"have no text to learn, and are skipped"}};
    for (const auto& [key, value] : record_.items()) {
      if (!taken_.contains(key) && !is_blank(value))
        note(fmt::format("have {:.80?}, which is not used", key));
    }
    return std::move(result_);
  }

 private:
  void note(std::string text) {
    if (std::ranges::count(result_.notes, text) == 0 && result_.notes.size() < max_note_kinds) {
      result_.notes.push_back(std::move(text));
    }
  }

  /// Null if it is blank.
  const Json* take(const char* key) {
    taken_.emplace(key);
    const Json* value = member(record_, key);
    return value == nullptr || is_blank(*value) ? nullptr : value;
  }

  /// Tables hold lists and objects as text.
  Json take_nested(const char* key) {
    const Json* value = take(key);
    if (value == nullptr || !value->is_string()) return value != nullptr ? *value : Json();
    const std::string& text = value->get_ref<const std::string&>();
    if (text.find_first_of("[{") == std::string::npos) return *value;
    JsonValue::parse(text, fmt::format("the text in {:?}", key));  // Checks its depth.
    return Json::parse(text);
  }

  std::string take_text(const char* key) {
    const Json* value = take(key);
    if (value != nullptr && !value->is_string()) fail("{:?} is not a string", key);
    return value != nullptr ? value->get<std::string>() : "";
  }

  /// Beside a text alone, a label is a class and no verdict.
  bool is_bad_answer() {
    if (member(record_, "messages") == nullptr && find_pair(record_) == nullptr) return false;
    const Json* label = member(record_, "label");
    if (label == nullptr) return false;
    const std::string word =
        lower_case(label->is_string() ? label->get<std::string>() : label->dump());
    const bool is_bad = word == "false" || word == "0";
    if (is_bad || word == "true" || word == "1") take("label");
    return is_bad;
  }

  std::optional<Example> read_example() {
    if (member(record_, "messages") != nullptr) return from_messages(take_nested("messages"), 0);
    if (const auto* keys = find_pair(record_)) return from_pair(keys->first, keys->second);
    const Json* text = member(record_, "text");
    if (text == nullptr || !text->is_string()) {
      fail(R"(a record needs "messages", or "prompt" and "completion", or a string as "text")");
    }
    return from_text("", take_text("text"));
  }

  std::optional<Example> from_text(std::string_view prompt, std::string_view completion) const {
    if (completion.empty()) return std::nullopt;
    const std::array pieces{prompt, completion};
    const auto ids = format_.tokenizer.encode_pieces(pieces, {}, false);
    Example example{ids[0], std::vector(ids[0].size(), false)};
    example.ids.insert(example.ids.end(), ids[1].begin(), ids[1].end());
    if (format_.end_token && (example.ids.empty() || example.ids.back() != *format_.end_token)) {
      example.ids.push_back(*format_.end_token);
    }
    example.is_scored.resize(example.ids.size(), true);
    return example;
  }

  std::optional<Example> from_pair(const char* prompt_key, const char* completion_key) {
    Json prompt = record_[prompt_key];
    const Json completion = record_[completion_key];
    take(prompt_key);
    if (take(completion_key) == nullptr) return std::nullopt;
    if (prompt.is_string() && std::string_view(prompt_key) == "instruction" &&
        take("input") != nullptr) {
      prompt = prompt.get<std::string>() + "\n\n" + take_text("input");
    }
    if (!format_.chat_template && prompt.is_string() && completion.is_string()) {
      const std::string system = take_text("system");
      return from_text(system + (system.empty() ? "" : "\n\n") + prompt.get<std::string>(),
                       completion.get<std::string>());
    }
    Json messages = as_messages(prompt, prompt_key, "user");
    const size_t prompt_size = messages.size();
    for (const Json& reply : as_messages(completion, completion_key, "assistant"))
      messages.push_back(reply);
    return from_messages(std::move(messages), prompt_size);
  }

  /// For each of the assistant's messages, whether it is to be learnt.
  std::vector<bool> check_messages(Json& messages, size_t first_scored) {
    std::vector<bool> is_scored;
    for (size_t i = 0; i < messages.size(); ++i) {
      Json& message = messages[i];
      const Json* given = member(message, "role");
      if (given == nullptr || !given->is_string()) fail("message {} has no \"role\"", i + 1);
      const std::string role = lower_case(std::string(trim(given->get<std::string>())));
      if (std::ranges::count(known_roles, role) > 0) {
        message["role"] = role;
      } else {
        note(fmt::format("have the role {:.80?}, which is not learnt", given->get<std::string>()));
      }
      const Json* content = member(message, "content");
      if (content != nullptr ? !content->is_string() && !content->is_array()
                             : member(message, "tool_calls") == nullptr) {
        fail("message {} has no text as its \"content\"", i + 1);
      }
      const Json* weight = member(message, "weight");
      if (weight != nullptr && *weight != 0 && *weight != 1) {
        fail("the \"weight\" of message {} is neither 0 nor 1", i + 1);
      }
      if (role == "assistant") is_scored.push_back(i >= first_scored && (!weight || *weight == 1));
    }
    if (std::ranges::count(is_scored, true) == 0) {
      fail("no message to learn from has the role \"assistant\"");
    }
    return is_scored;
  }

  void add_system(Json& messages) {
    const std::string system = take_text("system");
    if (system.empty()) return;
    if (messages[0]["role"] != "system") {
      messages.insert(messages.begin(), Json{{"role", "system"}, {"content", system}});
    } else if (messages[0]["content"] != system) {
      fail("the record has a \"system\", and another system message");
    }
  }

  void check_omissions(const MarkedChat& chat, const Json& messages) {
    const std::string& name = format_.chat_template->name();
    for (const auto& [part, index] : chat.omissions) {
      if (part == Part::tool_calls)
        fail("{} does not show \"tool_calls\", so they cannot be learnt", name);
      if (part == Part::message) {
        fail("{} leaves out a message of the role {}", name, messages[index]["role"].dump());
      }
      note(fmt::format("have {} that {} leaves out",
                       part == Part::tools ? "\"tools\"" : "reasoning, or text beside a call,",
                       name));
    }
  }

  Example from_messages(Json messages, size_t first_scored) {
    if (!messages.is_array()) fail("\"messages\" is not a list");
    const std::vector<bool> is_scored = check_messages(messages, first_scored);
    if (!format_.chat_template) fail("\"messages\" need a chat template, and the model has none");
    add_system(messages);
    MarkedChat chat = format_.chat_template->mark_json(
        format_.tokenizer, messages.dump(),
        {.tools = take_nested("tools").dump(),
         .variables = take("chat_template_kwargs") != nullptr
                          ? take_nested("chat_template_kwargs").dump()
                          : "",
         .parse_special = format_.parse_special});
    check_omissions(chat, messages);
    if (std::ranges::count(is_scored, false) > 0) {
      if (chat.assistant_ranges.size() != is_scored.size()) {
        fail("the chat template does not keep the assistant's messages apart");
      }
      size_t turn = 0;
      std::erase_if(chat.assistant_ranges, [&](ByteRange) { return !is_scored[turn++]; });
    }
    EncodedChat encoded = encode_chat(format_.tokenizer, chat);
    return {std::move(encoded.ids), std::move(encoded.by_assistant)};
  }

  Json record_;
  const ExampleFormat& format_;
  std::set<std::string> taken_;
  ReadRecord result_;
};

}  // namespace

ReadRecord read_record(std::string_view text, const ExampleFormat& format) {
  ReadRecord record = Reader(text, format).read();
  if (!record.example) return record;
  const std::vector<bool>& flags = record.example->is_scored;
  if (flags.empty() || std::find(flags.begin() + 1, flags.end(), true) == flags.end()) {
    fail("the record has no token to predict");
  }
  return record;
}

bool is_record(std::string_view text) {
  const Json record = Json::parse(text, nullptr, false);
  return member(record, "messages") != nullptr || member(record, "text") != nullptr ||
         find_pair(record) != nullptr;
}

std::string plain_text_of(std::string_view text) {
  const Json record = parse(text);
  const auto* keys = find_pair(record);
  if (member(record, "messages") != nullptr ||
      (keys != nullptr && record[keys->first].is_array())) {
    fail("a conversation needs the tokenizer and the chat template of --tokenizer");
  }
  std::string all;
  for (const char* key : keys != nullptr ? std::vector{"system", keys->first, "input", keys->second}
                                         : std::vector{"text"}) {
    const Json* value = member(record, key);
    if (value != nullptr && value->is_string())
      all += (all.empty() ? "" : "\n\n") + value->get<std::string>();
  }
  return all;
}

void RecordNotes::add(const std::vector<std::string>& notes, const std::string& place) {
  for (const std::string& note : notes) {
    // A skipped record is always counted, however many other kinds of note there are.
    if (kinds_.size() >= max_note_kinds && !kinds_.contains(note) && !note.ends_with("skipped"))
      continue;
    ++kinds_.try_emplace(note, 0, place).first->second.first;
  }
}

void RecordNotes::print() const {
  for (const auto& [note, tally] : kinds_) {
    warn("{} of the records {}. The first is {}.", tally.first, note, tally.second);
  }
}

}  // namespace ingot
