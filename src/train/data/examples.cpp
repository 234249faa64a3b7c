#include "ingot/examples.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "formats/text_file.h"
#include "text/utf8.h"
#include "train/data/records.h"

namespace ingot {
namespace {

// Templates show a tool's members in the order of the file.
using Json = nlohmann::ordered_json;

/// Tables that were saved as JSON have null in the columns that a row does not use.
const Json* member(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

/// The loss is on what `text` has beyond `prompt`.
Example from_text(const std::string& text, const std::string& prompt, const ExampleFormat& format) {
  if (text.size() == prompt.size()) fail("the text to learn is empty");
  Example example{format.tokenizer.encode(text)};
  if (format.end_token && (example.ids.empty() || example.ids.back() != *format.end_token)) {
    example.ids.push_back(*format.end_token);
  }
  const std::vector<int32_t> given = format.tokenizer.encode(prompt);
  example.is_scored.assign(std::ranges::mismatch(example.ids, given).in1 - example.ids.begin(),
                           false);
  example.is_scored.resize(example.ids.size(), true);
  return example;
}

/// For each of the assistant's messages, whether it is to be learnt.
std::vector<bool> check_messages(const Json& messages, size_t first_scored) {
  std::vector<bool> is_scored;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Json& message = messages[i];
    const Json* role = member(message, "role");
    if (role == nullptr || !role->is_string()) fail("message {} has no \"role\"", i + 1);
    const Json* content = member(message, "content");
    if (content != nullptr ? !content->is_string() && !content->is_array()
                           : member(message, "tool_calls") == nullptr) {
      fail("message {} has no text as its \"content\"", i + 1);
    }
    const Json* weight = member(message, "weight");
    if (weight != nullptr && *weight != 0 && *weight != 1) {
      fail("the \"weight\" of message {} is neither 0 nor 1", i + 1);
    }
    if (*role == "assistant") is_scored.push_back(i >= first_scored && (!weight || *weight == 1));
  }
  if (std::ranges::count(is_scored, true) == 0) {
    fail("no message to learn from has the role \"assistant\"");
  }
  return is_scored;
}

Example from_messages(const Json& messages, size_t first_scored, const Json& record,
                      const ExampleFormat& format) {
  if (!messages.is_array()) fail("\"messages\" is not a list");
  const std::vector<bool> is_scored = check_messages(messages, first_scored);
  if (!format.chat_template) fail("\"messages\" need a chat template, and the model has none");
  const Json* tools = member(record, "tools");
  MarkedChat chat =
      format.chat_template->mark_json(messages.dump(), {.tools = tools ? tools->dump() : ""});
  if (std::ranges::count(is_scored, false) > 0) {
    if (chat.assistant_ranges.size() != is_scored.size()) {
      fail("the chat template does not keep the assistant's messages apart");
    }
    for (size_t i = is_scored.size(); i-- > 0;) {
      if (!is_scored[i]) chat.assistant_ranges.erase(chat.assistant_ranges.begin() + i);
    }
  }
  EncodedChat encoded = encode_chat(format.tokenizer, chat);
  return {std::move(encoded.ids), std::move(encoded.by_assistant)};
}

Json as_messages(const Json& part, const char* key, const char* role) {
  if (part.is_array()) return part;
  if (!part.is_string()) fail("{:?} is neither a string nor a list of messages", key);
  return Json::array({Json{{"role", role}, {"content", part}}});
}

Example from_pair(const Json& prompt, const Json& completion, const Json& record,
                  const ExampleFormat& format) {
  if (!format.chat_template && prompt.is_string() && completion.is_string()) {
    const auto& start = prompt.get_ref<const std::string&>();
    return from_text(start + completion.get_ref<const std::string&>(), start, format);
  }
  Json messages = as_messages(prompt, "prompt", "user");
  const size_t prompt_size = messages.size();
  for (const Json& reply : as_messages(completion, "completion", "assistant")) {
    messages.push_back(reply);
  }
  return from_messages(messages, prompt_size, record, format);
}

Example from_record(std::string_view text, const ExampleFormat& format) {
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
  if (const Json* messages = member(record, "messages")) {
    return from_messages(*messages, 0, record, format);
  }
  const Json* prompt = member(record, "prompt");
  const Json* completion = member(record, "completion");
  if (prompt != nullptr && completion != nullptr) {
    return from_pair(*prompt, *completion, record, format);
  }
  const Json* plain = member(record, "text");
  if (plain == nullptr || !plain->is_string()) {
    fail(R"(a record needs "messages", or "prompt" and "completion", or a string as "text")");
  }
  return from_text(plain->get<std::string>(), "", format);
}

}  // namespace

bool names_examples(const Path& path) {
  const Path extension = path.extension();
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
}

std::vector<Example> read_examples(const Path& path, const ExampleFormat& format) {
  std::vector<Example> examples;
  const auto add = [&](std::string_view text, const std::string& place) {
    try {
      examples.push_back(from_record(text, format));
      const std::vector<bool>& flags = examples.back().is_scored;
      if (flags.empty() || std::find(flags.begin() + 1, flags.end(), true) == flags.end()) {
        fail("the record has no token to predict");
      }
    } catch (const Error& error) {
      fail("{}: {}", place, error.what());
    }
  };
  for_each_record(to_plain_text(read_file(path), path.string()), path.string(), add);
  return examples;
}

}  // namespace ingot
