#pragma once

#include "formats/gguf.h"
#include "formats/json.h"
#include "ingot/embed.h"

namespace ingot {

/// Whether the model says how to pool, even in a way that is not implemented.
bool declares_pooling(const ModelSource& source);

/// From the settings of sentence-transformers' module.
std::optional<Pooling> read_pooling(const JsonValue& settings);

/// The contents of the files that sentence-transformers keeps beside a model, by their paths.
std::map<std::string, std::string> read_embedding_files(const ModelSource& source);
/// Those of a model that has only a pooling.
std::map<std::string, std::string> embedding_files_of(Pooling pooling, int64_t width);
void write_embedding_files(const std::map<std::string, std::string>& files, const Path& folder);

/// Passes the source's pooling on to a GGUF of the model.
void write_pooling(const ModelSource& source, const ModelConfig& config, GgufMetadata& metadata);

}  // namespace ingot
