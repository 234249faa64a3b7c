#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ingot/model_config.h"
#include "ops/scan/scan.h"

// What a model is, as plain data. A family makes it from a config, and the decoder is built from
// it.

namespace ingot {

struct NormSpec {
  std::string name;
  NormKind kind = NormKind::rms;
  bool has_bias = false;
  float epsilon = 0;
};

struct RopeSpec {
  std::vector<float> frequencies;  ///< For as many pairs as a head starts with. Empty for no RoPE.
  float amplitude = 1;
};

/// Causal self-attention.
struct AttentionSpec {
  int64_t head_count = 0;
  int64_t key_head_count = 0;
  int64_t head_size = 0;
  int64_t window = 0;  ///< The keys that a query sees, or 0 for all.
  float scale = 1;
  RopeSpec rope;
  std::optional<float> head_norm_epsilon;  ///< With it, queries and keys get an RMS norm.
  bool is_packed = false;                  ///< One matrix gives queries, keys and values.
  bool has_gates = false;  ///< Each query head is followed by a sigmoid gate on its result.
  bool has_input_bias = false;
  bool has_output_bias = false;
};

/// A short convolution between two gates.
struct ConvolutionSpec {
  int64_t tap_count = 0;
  bool has_bias = false;
};

/// A gated delta net: a short convolution, the delta rule, and a gated norm.
struct RecurrenceSpec {
  RecurrentHeads heads;
  int64_t tap_count = 0;
  float norm_epsilon = 0;
};

/// A feed-forward part.
struct DenseSpec {
  int64_t inner_width = 0;
  Activation activation = Activation::silu;
  bool is_gated = true;
  bool has_bias = false;
  std::string prefix = {};  ///< Of its parameters' names.
};

/// A mixture of SwiGLU experts.
struct ExpertsSpec {
  int64_t count = 0;
  int64_t chosen_count = 0;
  int64_t inner_width = 0;
  bool normalises = false;         ///< The chosen experts' weights sum to 1.
  int64_t shared_inner_width = 0;  ///< Of one more that every token takes, behind a sigmoid gate.
  float balancing_weight = 0;      ///< Of this layer's balancing loss.
};

using PartSpec =
    std::variant<AttentionSpec, ConvolutionSpec, RecurrenceSpec, DenseSpec, ExpertsSpec>;

/// Adds `scale * after(part(before(stream)))` to the residual stream.
struct Branch {
  PartSpec part;
  NormSpec before;
  std::optional<NormSpec> after = {};
  float scale = 1;
};

using Layer = std::vector<Branch>;

struct InputSpec {
  int64_t vocabulary_size = 0;
  float scale = 1;
  int64_t position_count = 0;  ///< Unless 0, positions have an embedding.
};

struct HeadSpec {
  bool is_tied = false;
  float divisor = 1;  ///< Of the logits.
};

/// Guesses the token after the next, from the last state and the next token's embedding.
struct MultiTokenSpec {
  NormSpec embedding_norm;
  NormSpec state_norm;
  Layer layer;
  NormSpec last;
};

struct Blueprint {
  int64_t width = 0;
  InputSpec input;
  std::vector<Layer> layers;
  NormSpec last;
  HeadSpec head;
  std::optional<MultiTokenSpec> multi_token = {};
};

// The pieces that a config describes, for families to start from.

NormSpec norm_of(const ModelConfig& config, std::string name);
RopeSpec rope_of(const ModelConfig& config, const RopeConfig& rope);
AttentionSpec attention_of(const ModelConfig& config, int64_t layer);
RecurrenceSpec recurrence_of(const ModelConfig& config);
DenseSpec dense_of(const ModelConfig& config);
ExpertsSpec experts_of(const ModelConfig& config);

/// A mixer and a feed-forward part, each after a norm.
Layer layer_of(const ModelConfig& config, PartSpec mixer, PartSpec feed_forward);
/// That of the config's flat fields: attention or a convolution, and a dense part.
Layer plain_layer(const ModelConfig& config, int64_t layer);
/// Attention with gates or a recurrence, by the layer's kind.
PartSpec gated_mixer_of(const ModelConfig& config, int64_t layer);

/// Throws if the config describes no model. One of no known family is built from plain layers.
Blueprint blueprint_of(const ModelConfig& config);

}  // namespace ingot
