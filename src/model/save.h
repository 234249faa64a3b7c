#pragma once

#include <functional>
#include <vector>

#include "formats/file.h"
#include "ingot/chat.h"
#include "ingot/model.h"
#include "model/host_tensor.h"
#include "model/outline.h"

namespace ingot {

class GgufMetadata;

/// A model's parameters, by the decoder's names, made one at a time as they are written.
struct ParameterStream {
  std::vector<TensorOutline> parameters;
  std::function<HostTensor(const TensorOutline&)> make;
};

/// `save_model` for parameters that are not on a device.
void write_model(const ModelConfig& config, const ParameterStream& stream, const Path& folder);
void write_model(const ModelConfig& config, const HostTensors& parameters, const Path& folder);

/// Lets a model that learns the template's turns stop where they end, in every program.
void add_end_of_turn(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                     ModelConfig& config);

/// `metadata` brings the vocabulary, and whatever else the config does not say. Returns the
/// settings that llama.cpp would not follow.
std::vector<std::string> write_gguf_model(const ModelConfig& config, const ParameterStream& stream,
                                          GgufMetadata metadata, const Path& path);

}  // namespace ingot
