#pragma once

#include "server/body.h"

namespace ingot::server {

/// Gathers another protocol's pieces into the messages and tools that templates take. Pieces of
/// one role that follow each other make one message.
class Conversation {
 public:
  void add_text(const std::string& role, const std::string& text);
  void add_reasoning(const std::string& text);
  /// `arguments` is an object, or its JSON.
  void add_call(const std::string& id, const std::string& name, const Json& arguments);
  void add_result(const std::string& id, const std::string& text);
  /// `tool` has its name, its description and whether it is strict.
  void add_tool(const JsonValue& tool, const Json& parameters);

  bool ends_with(const char* role) const {
    return !messages_.empty() && messages_.back()["role"] == role;
  }
  std::string messages() const { return messages_.dump(); }
  std::string tools() const { return tools_.dump(); }

 private:
  Json& message_of(const std::string& role);

  Json messages_ = Json::array();
  Json tools_ = Json::array();
};

/// Of a string, or of a list of parts that are all text.
std::string joined_text(const JsonValue& content);

}  // namespace ingot::server
