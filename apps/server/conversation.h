#pragma once

#include "server/media.h"

namespace ingot::server {

/// Gathers another protocol's pieces into the messages and tools that templates take. Pieces of
/// one role that follow each other make one message.
class Conversation {
 public:
  explicit Conversation(Media& media) : media_(media) {}

  void add_text(const std::string& role, const std::string& text);
  /// False, and nothing is added, unless the part is a picture or a sound.
  bool add_medium(const std::string& role, const JsonValue& part);
  /// A string, or a list of parts.
  void add_content(const std::string& role, const JsonValue& content);
  void add_reasoning(const std::string& text);
  /// `arguments` is an object, or its JSON.
  void add_call(const std::string& id, const std::string& name, const Json& arguments);
  /// Its text follows `start`. Any pictures follow the results, as the user's.
  void add_result(const std::string& id, const JsonValue& content, const std::string& start = {});
  /// `tool` has its name, its description and whether it is strict.
  void add_tool(const JsonValue& tool, const Json& parameters);

  bool ends_with(const char* role) const {
    return !messages_.empty() && messages_.back()["role"] == role;
  }
  std::string messages() const { return messages_.dump(); }
  std::string tools() const { return tools_.dump(); }

 private:
  Json& message_of(const std::string& role);

  Media& media_;
  Json messages_ = Json::array();
  Json tools_ = Json::array();
};

/// Of a string, or of a list of parts that are all text.
std::string joined_text(const JsonValue& content);

}  // namespace ingot::server
