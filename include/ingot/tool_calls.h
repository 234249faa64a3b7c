#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/chat.h"
#include "ingot/grammar.h"
#include "ingot/tokenizer.h"

namespace ingot {

struct ParsedReply {
  std::string content;
  std::vector<ToolCall> calls;  ///< An id is empty unless the model wrote one.
};

struct ToolChoice {
  std::string name;  ///< Empty for any of the tools.
  bool allows_several = true;
};

/// How a model writes tool calls. Some open them with a special token, so the replies given here
/// need every token's bytes except those of the token that ended the turn.
class ToolCallFormat {
 public:
  /// Renders calls through the template and studies the text. Gives nothing if the template has no
  /// calls, or their arguments are not JSON.
  static std::optional<ToolCallFormat> detect(const ChatTemplate& chat_template);

  /// A reply with a malformed or unfinished call is all content.
  ParsedReply parse(std::string_view reply) const;

  /// How many bytes at the start of an unfinished reply will start its content, however it goes on.
  size_t streamable_size(std::string_view reply) const;

  /// Allows only calls to `tools`, a JSON list in OpenAI's form, with arguments that are valid.
  Grammar grammar(std::string_view tools, const Tokenizer& tokenizer,
                  const ToolChoice& choice = {}) const;

 private:
  ToolCallFormat() = default;

  static std::optional<ToolCallFormat> from_example(std::string_view text);
  /// Each takes what it reads from the front of `rest`.
  bool read_calls(std::string_view& rest, std::vector<ToolCall>& calls) const;
  std::optional<ToolCall> read_named_call(std::string_view& rest) const;

  std::string opening_;  // Empty if a call is bare JSON, which then has to start the reply.
  std::string closing_;
  std::string arguments_key_;  // Empty if the name stands before the JSON, which is the arguments.
  std::string middle_;    // What then lies between the two, with the example's id if it has one.
  bool is_list_ = false;  // One opening and closing hold a JSON list of all the calls.
  std::optional<std::string> separator_;  // Otherwise this lies between calls, if there can be two.
};

}  // namespace ingot
