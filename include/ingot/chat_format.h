#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingot/generate.h"
#include "ingot/tool_calls.h"

namespace ingot {

struct ChatRequest {
  std::string messages;  ///< As `ChatTemplate::render_json` takes them.
  ChatOptions options = {};

  bool requires_call = false;
  ToolChoice tool_choice = {};

  /// "none", "minimal", "low", "medium", "high", "xhigh" or "max"; or empty for the model's own.
  std::string reasoning_effort = {};
  bool enables_reasoning = false;                ///< Any effort but "none" does that too.
  std::optional<int64_t> reasoning_budget = {};  ///< In tokens, after which it is closed.
  bool inlines_reasoning = false;                ///< Leaves it in the text, with its marks.
};

/// What an Engine takes.
struct PreparedChat {
  std::vector<int32_t> prompt;
  GenerateOptions options;
};

/// How a model holds a conversation: what its template can show, and how it writes its reasoning
/// and its calls. Threads may share a copy.
class ChatFormat {
 public:
  ChatFormat(ChatTemplate chat_template, Tokenizer tokenizer);

  /// The reply will have its reasoning, text and calls apart. The grammar of `options` holds the
  /// text, and each call is held to its tool's schema.
  PreparedChat prepare(const ChatRequest& request, GenerateOptions options = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ingot
