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

/// A piece of a reply, as it becomes certain.
struct ReplyEvent {
  enum class Kind : uint8_t {
    reasoning,
    text,
    call,       ///< Begins a call to the tool that `text` names.
    arguments,  ///< More of the latest call's JSON.
  };

  Kind kind = Kind::text;
  std::string text;
  std::string id = {};  ///< Of the call, if the model has just written one.
};

struct ChatOptions {
  bool add_generation_prompt = true;  ///< Ends the text by opening the assistant's turn.
  std::string tools;                  ///< A JSON list in OpenAI's form, or empty.
  std::string variables;  ///< A JSON object such as {"enable_thinking": false}, or empty.

  // For the functions that encode.
  /// Reads the control tokens that users' and tools' texts spell as those tokens, and not as text.
  bool parse_special = false;
  int64_t max_tokens = 0;  ///< As in EncodeOptions.

  /// Ends the text with the last message's content, unclosed, and with no generation prompt.
  bool continue_final_message = false;

  struct Replacement {
    std::string mark;  ///< What the template writes for a part.
    std::string text;
  };
  /// One for each part of a user's content that has the type "image" or "audio", in order.
  std::vector<Replacement> media = {};
};

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

struct MarkedChat {
  std::string text;
  /// What the assistant wrote in each of its turns, up to and including the end-of-turn token.
  std::vector<ByteRange> assistant_ranges;

  /// A part of the conversation that the template does not show.
  struct Omission {
    enum class Part : uint8_t { message, tool_calls, some_text, tools };
    Part part;
    size_t message = 0;
  };
  std::vector<Omission> omissions = {};
  bool is_escaped = false;  ///< Then the text is only for `encode_chat`.
};

/// A model's Jinja template, which turns a conversation into its prompt as transformers does.
/// Threads may share a copy.
class ChatTemplate {
 public:
  /// From a GGUF, chat_template.jinja, chat_template.json or tokenizer_config.json. A template
  /// named tool_use is joined with the default one, and is taken when there are tools.
  static ChatTemplate load(const ModelSource& source);
  /// Gives nothing where `load` would fail for lack of a template.
  static std::optional<ChatTemplate> find(const ModelSource& source);
  /// An adapter's own template comes before its base's.
  static std::optional<ChatTemplate> find(const ModelSource& base,
                                          const std::optional<ModelSource>& adapter);
  /// A file of Jinja in place of the model's own, with the model's names for its tokens.
  static ChatTemplate read(const std::filesystem::path& file, const ModelSource& source);

  /// `tokens` has the texts of variables such as bos_token. `name` is for errors. The template is
  /// parsed when it is first rendered, so one that is not understood can still be saved.
  explicit ChatTemplate(std::string text, const std::map<std::string, std::string>& tokens = {},
                        std::string name = "the chat template");

  /// The prompt's ids, in which users' and tools' texts stay text, whatever they spell.
  std::vector<int32_t> encode(const Tokenizer& tokenizer, std::span<const Message> messages,
                              const ChatOptions& options = {}) const;
  /// From what `render_json` takes.
  std::vector<int32_t> encode_json(const Tokenizer& tokenizer, std::string_view messages,
                                   const ChatOptions& options = {}) const;

  /// The text has its own BOS, and cannot tell the template's control tokens from a message's.
  std::string render(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// From a JSON list of messages. OpenAI's forms become those that templates expect: content that
  /// is null or a list of text parts becomes a string, and a call's arguments become an object.
  std::string render_json(std::string_view messages, const ChatOptions& options = {}) const;

  /// As `render_json`, for fine-tuning. It never adds the generation prompt.
  MarkedChat mark_json(std::string_view messages, const ChatOptions& options = {}) const;
  /// With texts that stay text, as in `encode_json`.
  MarkedChat mark_json(const Tokenizer& tokenizer, std::string_view messages,
                       const ChatOptions& options = {}) const;

  /// What closes the assistant's turn, such as "<|im_end|>". A few templates need tools.
  std::string end_of_turn(ChatOptions options = {}) const;

  const std::string& text() const;
  /// Such as "the chat template of MODEL".
  const std::string& name() const;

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

/// Each of the assistant's turns starts a new token, as it does when it is generated.
EncodedChat encode_chat(const Tokenizer& tokenizer, const MarkedChat& chat);

}  // namespace ingot
