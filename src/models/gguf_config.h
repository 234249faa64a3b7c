#pragma once

#include <string>
#include <vector>

#include "formats/gguf.h"
#include "ingot/model_config.h"

// A model's settings under llama.cpp's keys. What it has no key for is under "ingot.".

namespace ingot {

/// Refuses, by name, every setting that changes the maths and is not implemented.
ModelConfig read_gguf_config(const Gguf& file);

void write_gguf_config(const ModelConfig& config, GgufMetadata& metadata);

/// The values of the tensor rope_freqs, or none.
std::vector<float> gguf_divisors(const ModelConfig& config);

/// The settings that Ingot keeps in a GGUF, and that llama.cpp would not follow.
std::vector<std::string> beyond_llama_cpp(const ModelConfig& config);

}  // namespace ingot
