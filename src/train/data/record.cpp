// The shapes that records come in.

#include "train/data/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/ascii.h"
#include "text/utf8.h"
#include "train/data/conversation.h"

namespace ingot {
namespace {

using Json = RecordFields::Json;
using Keys = std::pair<const char*, const char*>;

constexpr auto pairs = std::to_array<Keys>({{"prompt", "completion"},
                                            {"prompt", "response"},
                                            {"question", "answer"},
                                            {"instruction", "output"},
                                            {"instruction", "response"}});
constexpr std::array conversation_keys{"messages", "conversations", "conversation"};
constexpr std::array prompt_keys{"prompt", "question", "instruction", "problem"};
constexpr std::array answer_keys{"answer", "completion", "response", "output", "solution"};
// Training without these would teach something else than the record means.
constexpr std::array unimplemented{"video", "videos", "completion_mask", "history"};
// Only conversations to learn from can have these.
constexpr std::array media_keys{"image", "images", "audio", "audios"};

const char* first_key(const RecordFields& record, std::span<const char* const> keys) {
  const auto found = std::ranges::find_if(keys, std::bind_front(&RecordFields::has, &record));
  return found == keys.end() ? nullptr : *found;
}

const Keys* find_pair(const RecordFields& record) {
  const auto found = std::ranges::find_if(
      pairs, [&](const Keys& keys) { return record.has(keys.first) && record.has(keys.second); });
  return found == pairs.end() ? nullptr : &*found;
}

/// A "text" beside anything but OpenAI's spellings is what they were made into.
bool prefers_text(const RecordFields& record) {
  return record.has("text") && !record.has("messages") && find_pair(record) != pairs.data();
}

const char* find_conversation(const RecordFields& record) {
  const char* key = first_key(record, conversation_keys);
  return key == conversation_keys[0] || find_pair(record) == nullptr ? key : nullptr;
}

Json as_messages(const Json& part, const char* role) {
  return part.is_array() ? part : Json::array({Json{{"role", role}, {"content", part}}});
}

/// Of whole characters, and short of both ends. A space before the difference goes with it.
size_t shared_length(std::string_view first, std::string_view second) {
  size_t length = std::ranges::mismatch(first, second).in1 - first.begin();
  length = std::min({length, first.size() - 1, second.size() - 1});
  while (length > 0 && is_continuation(first[length])) --length;
  return length > 0 && first[length - 1] == ' ' ? length - 1 : length;
}

class Reader {
 public:
  Reader(std::string_view text, const ExampleFormat& format)
      : record_(text, format.columns), format_(format) {
    for (const char* key : unimplemented) {
      if (record_.take(key) != nullptr) fail("the record has {:?}, which is not implemented", key);
    }
    for (const char* key : media_keys) {
      if (record_.take(key) != nullptr &&
          (!format.senses || !format.chat_template || prefers_text(record_)))
        fail(
            "the record has {:?}, which is not implemented but for conversations, with `train "
            "--from` and the usual --objective",
            key);
    }
  }

  ReadRecord<Example> example() && {
    if (is_bad_answer()) return {{}, {"have a false \"label\", and are skipped"}};
    std::optional<Example> example = find_example();
    if (!example) return {{}, {"have no text to learn, and are skipped"}};
    record_.note_untaken();
    return {std::move(example), std::move(record_.notes())};
  }

  ReadRecord<Preference> preference() && {
    if (!record_.has("chosen") || !record_.has("rejected"))
      record_.reject(R"("chosen" and "rejected")", "chosen=NAME,rejected=NAME");
    if (record_.take("chosen") == nullptr || record_.take("rejected") == nullptr)
      return {{}, {"have an empty side, and are skipped"}};
    Json chosen = record_.take_text_or_messages("chosen");
    Json rejected = record_.take_text_or_messages("rejected");
    if (chosen == rejected) return {{}, {"have two equal sides, and are skipped"}};
    const bool is_whole =
        chosen.is_array() && Conversation::in_usual_form(chosen)[0]["role"] != "assistant";
    const Json prompt = is_whole ? Json() : find_prompt();
    Preference pair = prompt.is_null()
                          ? with_shared_start(chosen, rejected)
                          : Preference{reply_to(prompt, chosen), reply_to(prompt, rejected)};
    record_.note_untaken();
    return {std::move(pair), std::move(record_.notes())};
  }

  ReadRecord<Prompt> prompt() && {
    Prompt result{.record = record_.all().dump()};
    Json asked = find_prompt();
    if (asked.is_null()) record_.reject(R"(a "prompt" or "messages")", "prompt=NAME,answer=NAME");
    if (asked.is_string() && asked.get<std::string>().empty())
      return {{}, {"have an empty prompt, and are skipped"}};
    if (asked.is_array()) asked = Conversation::in_usual_form(std::move(asked));
    if (asked.is_array() && !asked.empty() && asked.back()["role"] == "assistant") {
      if (asked.back()["content"].is_string()) result.answer = asked.back()["content"];
      asked.erase(asked.size() - 1);
    }
    if (const char* key = first_key(record_, answer_keys);
        key != nullptr && record_.all()[key].is_primitive()) {
      result.answer =
          record_.all()[key].is_boolean() ? record_.all()[key].dump() : record_.take_text(key);
    }
    result.ids = !format_.chat_template && asked.is_string()
                     ? format_.tokenizer.encode(after_system(asked))
                     : Conversation(as_messages(asked, "user"), record_, format_).as_prompt();
    return {std::move(result), std::move(record_.notes())};
  }

 private:
  /// Beside a text alone, a label is a class and no verdict.
  bool is_bad_answer() {
    if (prefers_text(record_) || !record_.has("label")) return false;
    const Json& label = record_.all()["label"];
    const std::string word =
        lower_case(label.is_string() ? label.get<std::string>() : label.dump());
    const bool is_bad = word == "false" || word == "0";
    if (is_bad || word == "true" || word == "1") record_.take("label");
    return is_bad;
  }

  std::optional<Example> find_example() {
    const Keys* keys = find_pair(record_);
    const char* conversation = find_conversation(record_);
    if (prefers_text(record_) && record_.all()["text"].is_string()) {
      if (keys != nullptr || conversation != nullptr) {
        record_.note(fmt::format(
            R"(have "text", all of which is learnt, beside {:?}. To learn the replies instead, give --columns text=)",
            keys != nullptr ? keys->second : conversation));
      }
      const std::string text = record_.take_text("text");
      return text.empty() ? std::nullopt : std::optional(from_text("", text));
    }
    const bool is_preference = record_.has("chosen") && record_.has("rejected");
    if (is_preference && keys == nullptr && !record_.has("messages")) {
      fail(
          "the record is a pair of preferences. Give --objective dpo, or to learn its better side, "
          "--columns completion=chosen.");
    }
    if (conversation != nullptr)
      return Conversation(record_.take_nested(conversation), record_, format_).as_example(0);
    if (keys == nullptr) {
      record_.reject(R"("messages", or "prompt" and "completion", or a string as "text")",
                     "prompt=NAME,completion=NAME");
    }
    const Json prompt = take_prompt(keys->first);
    if (record_.take(keys->second) == nullptr) return std::nullopt;
    return reply_to(prompt, record_.take_text_or_messages(keys->second));
  }

  Json take_prompt(const char* key) {
    Json prompt = record_.take_text_or_messages(key);
    if (!prompt.is_string() || std::string_view(key) != "instruction") return prompt;
    const std::string input = record_.take_text("input");
    return input.empty() ? prompt : Json(prompt.get<std::string>() + "\n\n" + input);
  }

  /// Null if there is none.
  Json find_prompt() {
    if (const char* key = first_key(record_, prompt_keys)) return take_prompt(key);
    const char* key = first_key(record_, conversation_keys);
    return key != nullptr ? record_.take_nested(key) : Json();
  }

  std::string after_system(const std::string& prompt) {
    const std::string system = record_.take_text("system");
    return system.empty() ? prompt : system + "\n\n" + prompt;
  }

  Example from_text(std::string_view prompt, std::string_view completion) const {
    const std::array pieces{prompt, completion};
    const auto ids = format_.tokenizer.encode_pieces(pieces, {}, false);
    Example example{ids[0], std::vector(ids[0].size(), false)};
    example.ids.insert(example.ids.end(), ids[1].begin(), ids[1].end());
    if (format_.end_token && (example.ids.empty() || example.ids.back() != *format_.end_token))
      example.ids.push_back(*format_.end_token);
    example.is_scored.resize(example.ids.size(), true);
    return example;
  }

  Example reply_to(const Json& prompt, const Json& completion) {
    if (!format_.chat_template && prompt.is_string() && completion.is_string())
      return from_text(after_system(prompt), completion.get<std::string>());
    Json messages = as_messages(prompt, "user");
    const size_t prompt_size = messages.size();
    for (const Json& reply : as_messages(completion, "assistant")) messages.push_back(reply);
    return Conversation(std::move(messages), record_, format_).as_example(prompt_size);
  }

  /// What both sides start with is the prompt.
  Preference with_shared_start(const Json& chosen, const Json& rejected) {
    if (chosen.type() != rejected.type())
      fail(R"(one of "chosen" and "rejected" is a string, and the other a list of messages)");
    if (chosen.is_string()) {
      const std::string_view first = chosen.get_ref<const std::string&>();
      const std::string_view second = rejected.get_ref<const std::string&>();
      const size_t length = shared_length(first, second);
      if (length == 0)
        record_.reject(R"(a "prompt", unless both sides start with it)", "prompt=NAME");
      return {from_text(first.substr(0, length), first.substr(length)),
              from_text(first.substr(0, length), second.substr(length))};
    }
    size_t length = 0;
    while (length + 1 < std::min(chosen.size(), rejected.size()) &&
           chosen[length] == rejected[length])
      ++length;
    return {Conversation(chosen, record_, format_).as_example(length),
            Conversation(rejected, record_, format_).as_example(length)};
  }

  RecordFields record_;
  const ExampleFormat& format_;
};

void require_target(const Example& example) {
  const std::vector<bool>& flags = example.is_scored;
  if (flags.empty() || std::find(flags.begin() + 1, flags.end(), true) == flags.end())
    fail("the record has no token to predict");
}

}  // namespace

ReadRecord<Example> read_example(std::string_view text, const ExampleFormat& format) {
  ReadRecord<Example> record = Reader(text, format).example();
  if (record.value) require_target(*record.value);
  return record;
}

ReadRecord<Preference> read_preference(std::string_view text, const ExampleFormat& format) {
  ReadRecord<Preference> record = Reader(text, format).preference();
  if (!record.value) return record;
  require_target(record.value->chosen);
  require_target(record.value->rejected);
  return record;
}

ReadRecord<Prompt> read_prompt(std::string_view text, const ExampleFormat& format) {
  return Reader(text, format).prompt();
}

bool is_record(std::string_view text, const Columns& columns) {
  if (!Json::accept(text)) return false;
  const RecordFields record(text, columns);
  return first_key(record, conversation_keys) != nullptr || record.has("text") ||
         find_pair(record) != nullptr || (record.has("chosen") && record.has("rejected")) ||
         (record.has("positive") && (record.has("anchor") || record.has("query")));
}

std::string plain_text_of(std::string_view text, const Columns& columns) {
  const RecordFields record(text, columns);
  const Keys* keys = prefers_text(record) ? nullptr : find_pair(record);
  if (!prefers_text(record) && (find_conversation(record) != nullptr ||
                                (keys != nullptr && record.all()[keys->first].is_array()))) {
    fail("a conversation needs the tokenizer and the chat template of --tokenizer");
  }
  std::string all;
  for (const char* key : keys != nullptr ? std::vector{"system", keys->first, "input", keys->second}
                                         : std::vector{"text"}) {
    const Json* value = RecordFields::member(record.all(), key);
    if (value == nullptr || value->is_structured()) continue;
    all += (all.empty() ? "" : "\n\n") +
           (value->is_string() ? value->get<std::string>() : value->dump());
  }
  return all;
}

void RecordNotes::add(const std::vector<std::string>& notes, const std::string& place) {
  for (const std::string& note : notes) {
    // A skipped record is always counted, however many other kinds of note there are.
    if (kinds_.size() >= max_kinds && !kinds_.contains(note) && !note.ends_with("skipped"))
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
