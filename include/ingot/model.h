#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/model_config.h"
#include "ingot/model_source.h"
#include "ingot/nn.h"
#include "ingot/random.h"
#include "ingot/storage.h"
#include "ingot/tensor.h"

namespace ingot {

class AdapterBank;
class Decoder;
class ExtraLosses;
struct CachePass;

/// What a pass knows of its tokens beside their ids and positions. Any may be absent.
struct TokenTraits {
  Tensor types = {};  ///< i32 `[batch, time]`: which text of a pair each is in.
  /// As in AttentionOptions, for the layers that see ahead. An encoder's packed examples need it.
  Tensor reach = {};
  Tensor axes = {};  ///< i32 `[3, batch, time]`: RoPE's positions in time, height and width.
  /// Those of pictures and sounds, `[batch, time, n * width]`, and zeros elsewhere. The first width
  /// is the embedding, and each further one is added after a layer.
  Tensor rows = {};
  Tensor is_text =
      {};  ///< With them, `[batch, time, 1]`: 1 where the token's own embedding counts.
};

struct ForwardOptions {
  float dropout = 0;
  RandomKey key = {};  ///< Needed for dropout: a new one for each pass.

  /// Consecutive i32 positions, `[time]`. Absent means that they count from 0.
  Tensor positions = {};
  /// For packed examples, which do not see each other: each token's i32 position within its
  /// example, `[batch, time]`. They then serve as the positions too.
  Tensor example_positions = {};
  /// Keeps only each layer's input for the backward pass, which then runs the layer again.
  bool recompute = false;
  /// How Sequence and Engine run the model. Such a pass has no gradient.
  const CachePass* cache = nullptr;
  size_t kept_layers = 0;  ///< With `recompute`: this many of the last keep all that they need.
  /// With `recompute`: what is kept waits in the host's memory. It then includes the input of each
  /// half of a layer, and attention's result, so less is done again.
  bool offloads = false;
  /// Gets the share of each mixture's experts that are in use: 1 if the load is even.
  std::function<void(const Tensor&)> on_expert_use = {};
  TokenTraits traits = {};
  /// The layers' matrices, but for experts', multiply in fp8. The model has to compute in bf16.
  bool fp8_products = false;
};

/// A transformer decoder or encoder, for training and for generation. Copies share their
/// parameters.
class Model : public Module {
 public:
  /// `dtype` is the type of the activations, whatever that of the parameters.
  Model(ModelConfig config, const ParameterSource& source, DType dtype = DType::f32);

  /// Logits `[batch, time, vocabulary]` for ids `[batch, time]`.
  Tensor operator()(const Tensor& ids, const ForwardOptions& options = {}) const;

  /// The cross-entropy of those logits, which are never all held at once. Where it is a mean with a
  /// gradient, it includes the balancing loss of a mixture whose config asks for that.
  Tensor loss(const Tensor& ids, const Tensor& targets, const ForwardOptions& options = {},
              const CrossEntropyOptions& scoring = {}) const;

  /// The logits in two halves, for callers who need the logits of only some positions.
  Tensor hidden_states(const Tensor& ids, const ForwardOptions& options = {}) const;
  Tensor logits(const Tensor& hidden_states) const;

  /// The residual stream, each `[batch, time, width]`: the embeddings, then each layer's output.
  /// The last has not been through the final norm.
  std::vector<Tensor> layer_states(const Tensor& ids) const;

  /// The weight that each position gives to each other in one layer, as f32
  /// `[batch, heads, query, key]`. Rows sum to 1.
  Tensor attention_maps(const Tensor& ids, int64_t layer) const;

  /// Throws an error that names the first id outside the vocabulary.
  void check_ids(std::span<const int32_t> ids) const;

  const ModelConfig& config() const { return config_; }
  const Device& device() const { return counting_.device(); }
  DType dtype() const { return dtype_; }
  /// Null without one.
  const Lora* adapter() const { return adapter_.get(); }
  /// For the library's own layers.
  const Decoder& decoder() const { return *decoder_; }
  /// Likewise: the adapters that replies choose among, or null, and the same model with others.
  const AdapterBank* adapter_bank() const { return adapter_bank_.get(); }
  Model with_bank(std::shared_ptr<const AdapterBank> bank) const;

 private:
  /// Checks a pass's arguments, and gives it positions.
  ForwardOptions completed(const Tensor& ids, ForwardOptions options) const;
  /// `losses` may be null.
  Tensor run(const Tensor& ids, const ForwardOptions& given,
             const std::shared_ptr<ExtraLosses>& losses) const;

  ModelConfig config_;
  DType dtype_;
  std::shared_ptr<const Lora> adapter_;
  std::shared_ptr<const Decoder> decoder_;
  std::shared_ptr<const AdapterBank> adapter_bank_;
  Tensor counting_;  // 0, 1, 2 and so on, made once because a graph cannot write from the host.
};

struct LoadOptions {
  DType dtype = DType::f32;  ///< Of the activations.
  /// Gives every parameter a gradient, in f32 or as `storage` says. Otherwise matrices are held in
  /// `dtype`, but quantized ones stay so, as do 16-bit ones beside f32 where the device can store
  /// them.
  bool trainable = true;
  /// Parameters that are held as if the model were not trainable. A pattern matches whole parts of
  /// transformers' name for one, such as "embed_tokens" or "layers.[0-3].mlp", with a shell's
  /// wildcards. One that matches nothing is an error.
  std::vector<std::string> frozen;
  /// Narrows the layers' matrices to fp8 as they arrive, for a model that is not trainable. It
  /// needs a 16-bit `dtype`, and CUDA on a GPU of compute capability 8.9 or more.
  bool fp8_weights = false;
  /// Also loads the head that guesses the token after the next, with which an Engine speculates.
  bool multi_token_head = false;
  Storage storage = {};  ///< Of what is trained.
};

/// From a Hugging Face folder, a GGUF or a hub name.
Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options = {});

/// Reads config.json and generation_config.json, or a GGUF's metadata, and no weights.
ModelConfig load_config(const ModelSource& source);

/// Writes config.json and model.safetensors, each atomically, as transformers reads them.
void save_model(const Model& model, const std::filesystem::path& folder);

}  // namespace ingot
