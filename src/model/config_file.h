#pragma once

#include <string>
#include <string_view>

#include "formats/json.h"
#include "ingot/model_config.h"
#include "ingot/model_source.h"

// config.json and generation_config.json.

namespace ingot {

/// Python writes a bare `Infinity`, which is not JSON. It becomes what transformers 5 writes.
JsonValue read_with_infinities(const Path& path);

/// Whether the name of the class that the model was saved from ends so.
bool has_class(const JsonValue& json, std::string_view ending);

/// From the contents of the first, and of the second if there is one.
ModelConfig read_config(const JsonValue& json, const JsonValue& generation = {});

/// How a folder's matrices are quantized. Absent if they are not.
JsonValue load_quantization_settings(const ModelSource& source);

std::string config_text(const ModelConfig& config);
std::string generation_config_text(const ModelConfig& config);

/// By the names that transformers gives them.
Activation read_activation(const JsonValue& name, Activation fallback);
std::string_view to_string(Activation activation);

}  // namespace ingot
