#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "ingot/chat_format.h"
#include "ingot/engine.h"

namespace ingot {

/// Throws unless a draft or a teacher has these tokens. One may have more than the other, at the
/// end.
void require_shared_tokens(const Tokenizer& own, const ModelSource& other, std::string_view role);

struct TextModelOptions {
  std::optional<DType> dtype;  ///< By default the device's fastest.
  std::optional<std::filesystem::path> adapter;
  bool parse_special = false;  ///< As in ChatOptions.
  int64_t sequences = 1;       ///< That `complete_all` writes at once.
};

/// A model with its tokenizer, its chat template and an Engine: text in, text out. The cache
/// carries over from one call to the next. One thread uses it at a time.
class TextModel {
 public:
  TextModel(const ModelSource& source, const Device& device, const TextModelOptions& options = {});

  /// Continues `prompt`.
  Generation complete(std::string_view prompt, const GenerateOptions& options = {});

  /// The assistant's next turn. A model without a chat template throws.
  Generation reply(std::span<const Message> messages, const GenerateOptions& options = {});
  /// The same, to what `ChatTemplate::render_json` takes.
  Generation reply_to_json(std::string_view messages, const GenerateOptions& options = {});
  /// The same, with its reasoning and its calls of tools apart from its text.
  Generation chat(ChatRequest request, const GenerateOptions& options = {});
  /// Continues each prompt. They share steps, as far as `sequences` allows.
  std::vector<Generation> complete_all(std::span<const std::string> prompts,
                                       const GenerateOptions& options = {});

  const Model& model() const { return model_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  const ChatTemplate& chat_template() const;

  Model model_;
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_template_;
  ChatOptions chat_options_;
  Engine engine_;
  std::optional<ChatFormat> chat_format_;
};

}  // namespace ingot
