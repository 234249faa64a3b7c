#pragma once

#include <ctime>

#include "ingot/chat_format.h"
#include "ingot/embed.h"
#include "ingot/senses.h"
#include "ingot/speech.h"
#include "server/other_fields.h"

namespace ingot::server {

struct Language {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  ChatRequest chat_defaults = {};  ///< What a request starts from.
  EmbeddingRules embedding = {};
  std::string embedding_refusal = {};  ///< Why the model's own cannot be used, if so.
  std::optional<Senses> senses = {};
  std::string media_refusal = "this server takes only text";  ///< Without them.
  std::optional<Transcriber> transcriber = {};  ///< With one, there is no other model.
};

/// What every connection may read at once.
struct Service : Language {
  Service(Language language, ModelConfig model_config, std::string name, int64_t context_tokens,
          std::vector<std::string> adapter_names = {})
      : Language(std::move(language)),
        config(std::move(model_config)),
        model_name(std::move(name)),
        adapters(std::move(adapter_names)),
        context(context_tokens) {
    if (chat_template) chat_format.emplace(*chat_template, tokenizer);
  }

  ModelConfig config;
  std::string model_name;
  std::vector<std::string> adapters;  ///< Each is a model of that name.
  int64_t context;
  std::time_t start_time = std::time(nullptr);
  std::optional<ChatFormat> chat_format;
  OtherFields other_fields;
};

}  // namespace ingot::server
