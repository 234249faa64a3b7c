#include "server/conversation.h"

namespace ingot::server {
namespace {

void append(Json& text, const std::string& more, const char* between) {
  if (text.is_null()) text = "";
  auto& own = text.get_ref<std::string&>();
  own.append(own.empty() || more.empty() ? "" : between).append(more);
}

}  // namespace

Json& Conversation::message_of(const std::string& role) {
  if (!ends_with(role.c_str())) messages_.push_back({{"role", role}, {"content", ""}});
  return messages_.back();
}

void Conversation::add_text(const std::string& role, const std::string& text) {
  append(message_of(role)["content"], text, "\n\n");
}

void Conversation::add_reasoning(const std::string& text) {
  if (!text.empty()) append(message_of("assistant")["reasoning_content"], text, "\n\n");
}

void Conversation::add_call(const std::string& id, const std::string& name, const Json& arguments) {
  message_of("assistant")["tool_calls"].push_back(
      {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
}

void Conversation::add_result(const std::string& id, const std::string& text) {
  messages_.push_back({{"role", "tool"}, {"tool_call_id", id}, {"content", text}});
}

void Conversation::add_tool(const JsonValue& tool, const Json& parameters) {
  Json function = {{"name", tool["name"].text()}};
  if (tool["description"].present()) function["description"] = tool["description"].text();
  if (!parameters.is_null()) function["parameters"] = parameters;
  if (tool["strict"].boolean_or(false)) function["strict"] = true;
  tools_.push_back({{"type", "function"}, {"function", std::move(function)}});
}

std::string joined_text(const JsonValue& content) {
  if (content.is_text()) return content.text();
  Json text = "";
  for (const JsonValue& part : content.items()) {
    if (!part["text"].present()) part["type"].reject("but only text is implemented");
    append(text, part["text"].text(), "\n");
  }
  return text;
}

}  // namespace ingot::server
