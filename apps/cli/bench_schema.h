#pragma once

#include <cstdint>

#include "ingot/grammar.h"

// What `bench serve --schema` needs beside random weights.

namespace ingot::cli {

/// Byte-level BPE, learnt from random words, with about the share of other scripts and of
/// punctuation that published vocabularies have.
Tokenizer tokenizer_like_a_model(int64_t vocabulary_size);

/// A list of records that takes more than `token_count` tokens. Every field is bounded, so that
/// even a random model moves through all of them. Each `variant` is another grammar.
Grammar records_grammar(int64_t token_count, int64_t variant);

}  // namespace ingot::cli
