#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/model_source.h"
#include "ingot/tokenizer.h"

namespace ingot {

struct ToolCall {
  std::string name;
  std::string arguments;  ///< A JSON object.
  std::string id;
};

/// Members after `content` that are empty are left out of what a template sees.
struct Message {
  std::string role;  ///< "system", "user", "assistant" or "tool".
  std::string content;
  std::vector<ToolCall> tool_calls;
  std::string tool_call_id;
  std::string name;
};

struct ChatOptions {
  bool add_generation_prompt = true;  ///< Ends the text by opening the assistant's turn.
  std::string tools;                  ///< A JSON list in OpenAI's form, or empty.
  std::string variables;  ///< A JSON object such as {"enable_thinking": false}, or empty.
};

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

struct MarkedChat {
  std::string text;
  /// What the assistant wrote in each of its turns, up to and including the end-of-turn token.
  std::vector<ByteRange> assistant_ranges;
};

/// A model's Jinja template, which turns a conversation into its prompt as transformers does.
/// The text has its own BOS, so encode it with `add_special_tokens` off. Threads may share a copy.
class ChatTemplate {
 public:
  /// From a GGUF, chat_template.jinja, chat_template.json or tokenizer_config.json.
  static ChatTemplate load(const ModelSource& source);
  /// Gives nothing where `load` would fail for lack of a template.
  static std::optional<ChatTemplate> find(const ModelSource& source);

  /// `tokens` has the texts of variables such as bos_token. `name` is for errors. The template is
  /// parsed when it is first rendered, so one that is not understood can still be saved.
  explicit ChatTemplate(std::string text, const std::map<std::string, std::string>& tokens = {},
                        std::string name = "the chat template");

  std::string render(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// From a JSON list of messages. OpenAI's forms become those that templates expect: content that
  /// is null or a list of text parts becomes a string, and a call's arguments become an object.
  std::string render_json(std::string_view messages, const ChatOptions& options = {}) const;

  /// As `render_json`, for fine-tuning. It never adds the generation prompt.
  MarkedChat mark_json(std::string_view messages, const ChatOptions& options = {}) const;

  /// What closes the assistant's turn, such as "<|im_end|>".
  std::string end_of_turn() const;

  const std::string& text() const;

  /// Writes chat_template.jinja. `Tokenizer::save` writes the tokens that it names.
  void save(const std::filesystem::path& folder) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct EncodedChat {
  std::vector<int32_t> ids;
  std::vector<bool> by_assistant;  ///< For each id, whether it has any of the assistant's bytes.
};

EncodedChat encode_chat(const Tokenizer& tokenizer, const MarkedChat& chat);

}  // namespace ingot
