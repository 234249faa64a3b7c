#include "server/conversation.h"

#include <algorithm>

namespace ingot::server {
namespace {

void append(Json& text, const std::string& more, const char* between) {
  if (text.is_null()) text = "";
  auto& own = text.get_ref<std::string&>();
  own.append(own.empty() || more.empty() ? "" : between).append(more);
}

bool is_text(const JsonValue& part) { return part["text"].present(); }

const std::string& text_in(const JsonValue& part) {
  if (!is_text(part)) part["type"].reject("but only text is implemented");
  return part["text"].text();
}

}  // namespace

Json& Conversation::message_of(const std::string& role) {
  if (!ends_with(role.c_str())) messages_.push_back({{"role", role}, {"content", ""}});
  return messages_.back();
}

void Conversation::add_text(const std::string& role, const std::string& text) {
  Json& content = message_of(role)["content"];
  if (!content.is_array()) return append(content, text, "\n\n");
  if (content.back()["type"] != "text") content.push_back({{"type", "text"}});
  append(content.back()["text"], text, "\n\n");
}

bool Conversation::add_medium(const std::string& role, const JsonValue& part) {
  const Json medium = media_.take(part);
  if (medium.is_null()) return false;
  Json& content = message_of(role)["content"];
  if (content.is_string())
    content = content.get<std::string>().empty()
                  ? Json::array()
                  : Json::array({{{"type", "text"}, {"text", content}}});
  content.push_back(medium);
  return true;
}

void Conversation::add_content(const std::string& role, const JsonValue& content) {
  if (content.is_text() || std::ranges::all_of(content.items(), is_text))
    return add_text(role, joined_text(content));
  for (const JsonValue& part : content.items()) {
    if (!add_medium(role, part)) add_text(role, text_in(part));
  }
}

void Conversation::add_reasoning(const std::string& text) {
  if (!text.empty()) append(message_of("assistant")["reasoning_content"], text, "\n\n");
}

void Conversation::add_call(const std::string& id, const std::string& name, const Json& arguments) {
  message_of("assistant")["tool_calls"].push_back(
      {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
}

void Conversation::add_result(const std::string& id, const JsonValue& content,
                              const std::string& start) {
  // Templates want a turn's results side by side, so earlier ones' pictures move behind this one.
  const bool follows_pictures = ends_with("user") && messages_.size() > 1 &&
                                messages_[messages_.size() - 2]["role"] == "tool";
  const size_t place = messages_.size() - (follows_pictures ? 1 : 0);
  messages_.insert(messages_.begin() + static_cast<ptrdiff_t>(place),
                   Json{{"role", "tool"}, {"tool_call_id", id}});
  Json text = content.is_text() ? content.text() : "";
  for (const JsonValue& part : content.is_text() ? std::vector<JsonValue>() : content.items()) {
    if (!add_medium("user", part)) append(text, text_in(part), "\n");
  }
  messages_[place]["content"] = start + text.get<std::string>();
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
  for (const JsonValue& part : content.items()) append(text, text_in(part), "\n");
  return text;
}

}  // namespace ingot::server
