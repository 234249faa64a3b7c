#pragma once

#include "formats/file.h"
#include "ingot/tokenizer.h"

namespace ingot {

/// From the meta.pkl that nanoGPT writes beside the ids of a text's characters. Nothing in the
/// pickle is executed.
Tokenizer read_nanogpt_characters(const Path& path);

}  // namespace ingot
