#pragma once

#include "formats/json.h"
#include "text/tokenizer_description.h"

// The parts of tokenizer.json, some of which other files repeat.

namespace ingot {

void read_tokenizer_json(const JsonValue& root, TokenizerDescription& result);

int32_t read_token_id(const JsonValue& id);
void read_token_ids(const JsonValue& vocabulary, TokenizerDescription& result);

/// `token` is a string, or an object with "content".
const std::string& read_token_text(const JsonValue& token);
AddedToken read_added_token(const JsonValue& token, int32_t id);

}  // namespace ingot
