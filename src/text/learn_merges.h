#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "text/tokenizer_description.h"

namespace ingot {

/// The files of the tokenizer that `Tokenizer::learn` describes.
TokenizerFiles learn_tokenizer_files(std::span<const std::string_view> texts,
                                     int64_t vocabulary_size);

}  // namespace ingot
