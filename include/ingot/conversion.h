#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ingot/device.h"
#include "ingot/model_source.h"

namespace ingot {

struct ConversionOptions {
  /// As `ingot convert --type` takes it, such as "bf16" or "q4_k_m". Empty keeps each tensor's.
  std::string type = {};
  std::optional<ModelSource> adapter = {};  ///< Is merged into the weights.
  /// A quantized type is then finest where that matters most as the model reads this text.
  std::optional<std::string> calibration_text = {};
  std::optional<Device> calibration_device = {};  ///< By default the best.
  /// Allows replacing the source itself, a training run, or files that other programs wrote.
  bool overwrite = false;
  std::function<void(const std::string& name, double share)> on_progress = {};
};

/// Converts, merges and quantizes: to a GGUF if `destination` ends in ".gguf", and else to a
/// Hugging Face folder. Returns warnings.
std::vector<std::string> write_converted(const ModelSource& source,
                                         const std::filesystem::path& destination,
                                         const ConversionOptions& options = {});

}  // namespace ingot
