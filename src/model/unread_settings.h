#pragma once

#include "model/setting.h"

// Every key of a model's files is read, which obeys or refuses it; or is listed as harmless; or
// becomes one of the config's warnings. Each of these comes after all reading.

namespace ingot {

/// Both take a watched object.
void note_unread_config(const JsonValue& json, ModelConfig& config);
/// Also keeps the settings, for saving.
void note_unread_generation(const JsonValue& json, ModelConfig& config);

void note_unread_metadata(const GgufSettings& settings, ModelConfig& config);

}  // namespace ingot
