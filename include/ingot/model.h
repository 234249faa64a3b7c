#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/model_source.h"
#include "ingot/nn.h"
#include "ingot/random.h"
#include "ingot/tensor.h"

namespace ingot {

/// Describes a decoder. The defaults are those of the smallest GPT-2.
struct ModelConfig {
  std::string family = "gpt2";  ///< Hugging Face's `model_type`: decides how it is saved.
  int64_t vocabulary_size = 50257;
  int64_t context = 1024;
  int64_t width = 768;
  int64_t layer_count = 12;
  int64_t head_count = 12;
  int64_t feed_forward_width = 0;  ///< 0 means four times the width.
  Activation activation = Activation::gelu_tanh;
  float norm_epsilon = 1e-5F;
  bool biases = true;
  bool tied_embeddings = true;  ///< The token embedding is also the output projection.

  std::optional<int32_t> begin_token;
  std::vector<int32_t> end_tokens;

  int64_t inner_width() const { return feed_forward_width > 0 ? feed_forward_width : 4 * width; }
};

/// One layer's keys and values, each `[batch, capacity, width]` in the model's type.
struct LayerCache {
  Tensor keys;
  Tensor values;
};

struct ForwardOptions {
  float dropout = 0;
  RandomKey key = {};  ///< Needed for dropout: a new one for each pass.

  /// Consecutive i32 positions, `[time]`. Absent means that they count from 0.
  Tensor positions = {};
  /// One for each layer. The pass adds its own keys and values, and attends to all up to them.
  std::span<const LayerCache> cache = {};
};

/// A transformer decoder, for training and for generation. Copies share their parameters.
class Model : public Module {
 public:
  /// `dtype` is the type of the activations, whatever that of the parameters.
  Model(ModelConfig config, const ParameterSource& source, DType dtype = DType::f32);

  /// Logits `[batch, time, vocabulary]` for ids `[batch, time]`.
  Tensor operator()(const Tensor& ids, const ForwardOptions& options = {}) const;

  /// The cross-entropy of those logits, which are never all held at once.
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
  const Device& device() const { return output_weight_.device(); }
  DType dtype() const { return dtype_; }

 private:
  /// The residual stream is `base + branch`. The next norm adds them as it reads them.
  struct Stream {
    Tensor base;
    Tensor branch = {};

    Tensor sum() const { return branch.defined() ? base + branch : base; }
  };

  class Block : public Module {
   public:
    Block(const ModelConfig& config, const ParameterSource& source, uint32_t index);

    Stream operator()(const Stream& stream, const ForwardOptions& options) const;
    Tensor attention_maps(const Tensor& x) const;

   private:
    Tensor attend(const Tensor& projected, const ForwardOptions& options) const;

    uint32_t index_;
    int64_t head_count_;
    Activation activation_;
    LayerNorm attention_norm_;
    Linear query_key_value_;
    Linear attention_output_;
    LayerNorm feed_forward_norm_;
    Linear up_;
    Linear down_;
  };

  std::vector<Block> add_blocks(const ParameterSource& source);
  Tensor embed(const Tensor& ids, const Tensor& positions = {}) const;

  ModelConfig config_;
  DType dtype_;
  Embedding tokens_;
  Embedding positions_;
  std::vector<Block> blocks_;
  LayerNorm final_norm_;
  Tensor output_weight_;
  Tensor counting_;  // 0, 1, 2 and so on, made once because a graph cannot write from the host.
};

struct LoadOptions {
  DType dtype = DType::f32;  ///< Of the activations.
  /// Keeps every parameter in f32, with a gradient. Otherwise matrices are held in `dtype`.
  bool trainable = true;
};

/// From a Hugging Face folder or a hub name.
Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options = {});

/// Reads config.json and nothing else.
ModelConfig load_config(const ModelSource& source);

/// Writes config.json and model.safetensors, each atomically, as transformers reads them.
void save_model(const Model& model, const std::filesystem::path& folder);

}  // namespace ingot
