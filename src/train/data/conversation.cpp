#include "train/data/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/ascii.h"
#include "formats/json.h"
#include "text/words.h"
#include "train/data/record_media.h"

namespace ingot {
namespace {

using Json = Conversation::Json;
using Part = MarkedChat::Omission::Part;

constexpr auto member = RecordFields::member;
constexpr std::array known_roles{"system", "developer", "user", "assistant", "tool"};

std::string plain_role(const Json& role) {
  return lower_case(std::string(trim(role.get<std::string>())));
}

/// From one {"name": ..., "arguments": ...} in a text, or a list of them.
Json calls_in(const std::string& text, size_t index) {
  JsonValue::parse(text, fmt::format("the call in message {}", index + 1));
  const Json given = Json::parse(text);
  Json calls = Json::array();
  for (const Json& call : given.is_array() ? given : Json::array({given}))
    calls.push_back({{"type", "function"}, {"function", call}});
  return calls;
}

void leave_share_gpt(Json& message, size_t index) {
  static const std::map<std::string, std::string> roles{
      {"human", "user"},       {"gpt", "assistant"},           {"chatgpt", "assistant"},
      {"bard", "assistant"},   {"bing", "assistant"},          {"model", "assistant"},
      {"observation", "tool"}, {"function_call", "assistant"}, {"function_response", "tool"}};
  const Json* speaker = member(message, "from");
  if (speaker == nullptr || !speaker->is_string() || !message.contains("value") ||
      message.contains("role"))
    return;
  const std::string name = plain_role(*speaker);
  const Json value = message["value"];
  message.erase("from");
  message.erase("value");
  message["role"] = roles.contains(name) ? roles.at(name) : name;
  if (name == "function_call" && value.is_string()) {
    message["tool_calls"] = calls_in(value, index);
  } else {
    message["content"] = value;
  }
}

}  // namespace

Json Conversation::in_usual_form(Json messages) {
  if (!messages.is_array()) fail("\"messages\" is not a list");
  for (size_t i = 0; i < messages.size(); ++i) {
    Json& message = messages[i];
    leave_share_gpt(message, i);
    const Json* given = member(message, "role");
    if (given == nullptr || !given->is_string()) fail("message {} has no \"role\"", i + 1);
    if (const std::string role = plain_role(*given); std::ranges::count(known_roles, role) > 0)
      message["role"] = role;
    const Json* content = member(message, "content");
    if (content != nullptr ? !content->is_string() && !content->is_array()
                           : member(message, "tool_calls") == nullptr) {
      fail("message {} has no text as its \"content\"", i + 1);
    }
  }
  return messages;
}

Conversation::Conversation(Json messages, RecordFields& record, const ExampleFormat& format)
    : messages_(in_usual_form(std::move(messages))), record_(record), format_(format) {}

/// For each of the assistant's messages, whether it is to be learnt.
std::vector<bool> Conversation::turns_to_learn(size_t first_scored) {
  std::vector<bool> is_scored;
  for (size_t i = 0; i < messages_.size(); ++i) {
    const std::string role = messages_[i]["role"];
    if (std::ranges::count(known_roles, role) == 0)
      record_.note(fmt::format("have the role {:.80?}, which is not learnt", role));
    const Json* weight = member(messages_[i], "weight");
    if (weight != nullptr && *weight != 0 && *weight != 1)
      fail("the \"weight\" of message {} is neither 0 nor 1", i + 1);
    if (role == "assistant") is_scored.push_back(i >= first_scored && (!weight || *weight == 1));
  }
  if (std::ranges::count(is_scored, true) == 0)
    fail("no message to learn from has the role \"assistant\"");
  return is_scored;
}

/// Adds the record's system message, and gives what else the template takes.
ChatOptions Conversation::finish() {
  if (!format_.chat_template) {
    fail(
        "\"messages\" need a chat template, and the model has none. Give one with "
        "--chat-template.");
  }
  if (const std::string system = record_.take_text("system"); !system.empty()) {
    if (messages_[0]["role"] != "system") {
      messages_.insert(messages_.begin(), Json{{"role", "system"}, {"content", system}});
    } else if (messages_[0]["content"] != system) {
      fail("the record has a \"system\", and another system message");
    }
  }
  const Json variables = record_.take_nested("chat_template_kwargs");
  return {.tools = record_.take_nested("tools").dump(),
          .variables = variables.is_null() ? "" : variables.dump(),
          .parse_special = format_.parse_special};
}

void Conversation::check_omissions(const MarkedChat& chat) {
  const std::string& name = format_.chat_template->name();
  for (const auto& [part, index] : chat.omissions) {
    if (part == Part::tool_calls)
      fail("{} does not show \"tool_calls\", so they cannot be learnt", name);
    if (part == Part::message)
      fail("{} leaves out a message of the role {}", name, messages_[index]["role"].dump());
    record_.note(
        fmt::format("have {} that {} leaves out",
                    part == Part::tools ? "\"tools\"" : "reasoning, or text beside a call,", name));
  }
}

Example Conversation::as_example(size_t first_scored) && {
  const std::vector<bool> is_scored = turns_to_learn(first_scored);
  ChatOptions options = finish();
  std::vector<Percept> percepts = take_media(messages_, record_, format_);
  for (const Percept& percept : percepts) options.media.push_back({percept.mark, percept.text});
  MarkedChat chat = format_.chat_template->mark_json(format_.tokenizer, messages_.dump(), options);
  check_omissions(chat);
  if (std::ranges::count(is_scored, false) > 0) {
    if (chat.assistant_ranges.size() != is_scored.size())
      fail("the chat template does not keep the assistant's messages apart");
    size_t turn = 0;
    std::erase_if(chat.assistant_ranges, [&](ByteRange) { return !is_scored[turn++]; });
  }
  EncodedChat encoded = encode_chat(format_.tokenizer, chat);
  return {std::move(encoded.ids), std::move(encoded.by_assistant), std::move(percepts)};
}

std::vector<int32_t> Conversation::as_prompt() && {
  if (messages_.empty()) fail("the prompt has no messages");
  const ChatOptions options = finish();
  return format_.chat_template->encode_json(format_.tokenizer, messages_.dump(), options);
}

}  // namespace ingot
