#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "text/tokenizer_description.h"

namespace ingot {

/// The tokenizer that `Tokenizer::learn` describes.
TokenizerDescription learn_merges(std::span<const std::string_view> texts, int64_t vocabulary_size);

/// One token for each distinct character of `text`, and no merges.
TokenizerDescription learn_characters(std::string_view text);

}  // namespace ingot
