#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer_description.h"

namespace ingot {

/// Appends the ids of a word, which must be valid UTF-8.
using WordEncoder = std::function<void(std::string_view word, std::vector<int32_t>& ids)>;

/// That of the description's model. `description` has to outlive it. `name` is for errors.
WordEncoder word_encoder_of(const TokenizerDescription& description, const std::string& name);

}  // namespace ingot
