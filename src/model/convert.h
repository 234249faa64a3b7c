#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/file.h"
#include "ingot/model_source.h"
#include "ingot/tokenizer.h"
#include "model/gguf_mix.h"
#include "model/host_tensor.h"
#include "model/importance.h"

namespace ingot {

struct ConvertOptions {
  /// Without one, each tensor keeps its type if the destination allows, and else becomes f32.
  std::optional<TypeMix> type;
  /// Draws the weights from this seed and reads only the config, so there is no tokenizer.
  std::optional<uint64_t> random_seed;
  int threads = 0;  ///< 0 means one for each core.

  /// Of the model that is converted. It is asked once the files have been checked. Without it, a
  /// model that is to be quantized is probed.
  std::function<Importance()> calibrate;

  /// A LoRA adapter to add to the stored weights, in f32, before they are converted.
  std::optional<ModelSource> adapter;

  /// Allows replacing the source itself, a training run, or files that other programs wrote.
  bool overwrite = false;

  /// `share` is that of the elements that are done.
  std::function<void(const std::string& name, double share)> on_progress;
};

struct Conversion {
  std::vector<TensorOutline> parameters;  ///< As they were written, by the decoder's names.
  std::vector<std::string> warnings;
};

/// Writes a GGUF if `destination` ends in ".gguf", and else a Hugging Face folder. It holds one
/// layer in memory at a time.
Conversion convert_model(const ModelSource& source, const Path& destination,
                         const ConvertOptions& options);

/// Throws if `text`, which is called `name`, is too short to calibrate with.
std::vector<int32_t> calibration_ids(const Tokenizer& tokenizer, std::string_view text,
                                     std::string_view name);

/// Writes an adapter as a GGUF for llama.cpp. Of `base` it reads only the config.
void convert_adapter(const ModelSource& adapter, const ModelSource& base, const Path& destination,
                     DType dtype);

}  // namespace ingot
