#include "text/chat_messages.h"

#include <algorithm>

#include "core/error.h"
#include "text/escaped_text.h"
#include "text/jinja/json.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

Value checked_text(const std::string& text) {
  require_utf8(text, "a message");
  return text;
}

bool is_medium(const Value& part) { return part["type"] == "image" || part["type"] == "audio"; }

/// Templates take a list only where it has more than text.
Value prepare_parts(const List& parts, size_t index) {
  if (std::ranges::any_of(parts, is_medium)) {
    List bare;
    for (const Value& part : parts) {
      bare.emplace_back(
          is_medium(part) ? Dict{{"type", part["type"]}}
                          : Dict{{"type", "text"}, {"text", prepare_parts(List(1, part), index)}});
    }
    return bare;
  }
  std::string text;
  for (const Value& part : parts) {
    if (!part["text"].is_string()) fail("messages[{}].content has a part that is not text", index);
    text += (&part == parts.data() ? "" : "\n") + part["text"].string();
  }
  return text;
}

Value prepare_calls(const Value& calls, size_t index) {
  if (!calls.is_list()) fail("messages[{}].tool_calls should be a list", index);
  List result;
  for (const Value& call : calls.list()) {
    const bool is_nested = call["function"].is_dict();
    Value function = is_nested ? call["function"] : call;
    if (!function["name"].is_string()) fail("messages[{}] has a tool call with no name", index);
    if (const Value arguments = function["arguments"]; arguments.is_string()) {
      const std::string& text = arguments.string();
      function = with(function, "arguments",
                      jinja::parse_json(text.empty() ? "{}" : text, "a tool call's arguments"));
    }
    result.push_back(is_nested ? with(call, "function", function) : function);
  }
  return result;
}

Value prepare_message(const Value& message, size_t index) {
  if (!message["role"].is_string()) fail("messages[{}] should be an object with a role", index);
  Dict result;
  for (const auto& [key, value] : message.dict()) {
    if (key != "tool_calls") {
      result.set(key, value);
    } else if (value.is_true()) {
      result.set(key, prepare_calls(value, index));
    }
  }
  const Value& content = message["content"];
  if (content.is_absent()) result.set("content", "");
  // A tool's result may be any list.
  if (content.is_list() &&
      (message["role"] != "tool" || (content.is_true() && content.list()[0]["type"] == "text"))) {
    result.set("content", prepare_parts(content.list(), index));
    if (message["role"] != "user" && std::ranges::any_of(content.list(), is_medium))
      fail("messages[{}] has a picture or a sound, which only the user's messages can have", index);
  }
  return result;
}

}  // namespace

Value with(const Value& object, std::string_view key, Value value) {
  Dict members = object.dict();
  members.set(key, std::move(value));
  return members;
}

List to_template_messages(std::span<const Message> messages) {
  List result;
  for (const Message& message : messages) {
    List calls;
    for (const ToolCall& call : message.tool_calls) {
      Dict entry = {
          {"type", "function"},
          {"function", Dict{{"name", checked_text(call.name)}, {"arguments", call.arguments}}}};
      if (!call.id.empty()) entry.set("id", checked_text(call.id));
      calls.emplace_back(entry);
    }
    Dict members = {{"role", checked_text(message.role)},
                    {"content", checked_text(message.content)},
                    {"tool_calls", calls}};
    if (!message.tool_call_id.empty())
      members.set("tool_call_id", checked_text(message.tool_call_id));
    if (!message.name.empty()) members.set("name", checked_text(message.name));
    result.push_back(prepare_message(members, result.size()));
  }
  return result;
}

List parse_template_messages(std::string_view json) {
  const Value messages = jinja::parse_json(json, "messages");
  if (!messages.is_list()) fail("messages should be a list");
  List result;
  for (const Value& message : messages.list())
    result.push_back(prepare_message(message, result.size()));
  return result;
}

size_t media_count(const List& messages) {
  size_t count = 0;
  for (const Value& message : messages) {
    if (message["role"] == "user" && message["content"].is_list())
      count += std::ranges::count_if(message["content"].list(), is_medium);
  }
  return count;
}

Value escaped(const Value& value, const Tokenizer& tokenizer) {
  if (value.is_string()) return tokenizer.escape(value.string());
  if (value.is_list()) {
    List items;
    for (const Value& item : value.list()) items.push_back(escaped(item, tokenizer));
    return items;
  }
  if (!value.is_dict()) return value;
  Dict members;
  for (const auto& [key, member] : value.dict()) {
    members.set(escaped(key, tokenizer), escaped(member, tokenizer));
  }
  return members;
}

List escaped_messages(List messages, const Tokenizer& tokenizer) {
  for (Value& message : messages) {
    const Value& role = message["role"];
    if (role != "system" && role != "developer" && role != "assistant") {
      message = escaped(message, tokenizer);
    } else if (message["content"].is_string()) {
      const std::string mark(escape_mark);
      message =
          with(message, "content", replace_all(message["content"].string(), mark, mark + mark));
    }
  }
  return messages;
}

}  // namespace ingot
