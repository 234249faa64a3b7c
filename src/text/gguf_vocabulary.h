#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "formats/gguf.h"
#include "ingot/chat.h"
#include "ingot/tokenizer.h"

namespace ingot {

/// Refuses, by name, a kind of tokenizer that is not implemented.
TokenizerDescription read_vocabulary(const Gguf& file);

/// Texts by role, such as "bos_token".
std::map<std::string, std::string> read_named_tokens(const Gguf& file);

/// Sets the keys that llama.cpp tokenizes and chats by. Unused tokens fill the vocabulary up to
/// `vocabulary_size`, the model's. A tokenizer that GGUF cannot express is refused.
void write_vocabulary(const Tokenizer& tokenizer, const std::optional<ChatTemplate>& chat_template,
                      int64_t vocabulary_size, GgufMetadata& metadata);

}  // namespace ingot
