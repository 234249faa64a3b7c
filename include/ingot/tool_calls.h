#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/chat.h"
#include "ingot/grammar.h"
#include "ingot/tokenizer.h"

namespace ingot {

namespace replies {
struct ReplyForm;
}

struct ParsedReply {
  std::string content;
  std::vector<ToolCall> calls;  ///< An id is empty unless the model wrote one.
};

struct ToolChoice {
  std::string name;  ///< Empty for any of the tools.
  bool allows_several = true;
};

/// How a model writes tool calls, for whole texts; ChatFormat reads them as they come. Some open
/// them with a special token, so the replies given here need every token's bytes except those of
/// the token that ended the turn.
class ToolCallFormat {
 public:
  /// Renders calls through the template and studies the text. Gives nothing if the template has no
  /// calls, or writes them in a way that cannot be read back.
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

  std::shared_ptr<const replies::ReplyForm> form_;
};

}  // namespace ingot
