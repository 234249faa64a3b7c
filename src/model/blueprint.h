#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ingot/model_config.h"
#include "ops/experts/experts.h"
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
  /// Unless empty, a pass takes these when its context is longer than `short_context`.
  std::vector<float> long_frequencies = {};
  int64_t short_context = 0;
  /// Unless empty, the axis of each frequency, for a pass whose tokens have several.
  std::vector<int> axes = {};
};

/// Which of the tokens after its own a query sees.
enum class Sight : uint8_t {
  none,
  pictures,  ///< Those of the same picture.
  all,       ///< A window then holds on both sides.
};

/// Self-attention.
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
  bool has_sinks = false;     ///< Each head also meets a key with a learnt score and no value.
  bool norms_values = false;  ///< As the keys, with no weight.
  QueryGrowth growth = {};
  int64_t context = 0;  ///< The positions that queries may grow over.
  ProjectedHeads projected = ProjectedHeads::keys_and_values;
  size_t lender = 0;   ///< If it projects no keys, the number of the site whose keys it takes.
  bool lends = false;  ///< It is such a site.
  Sight sight = Sight::none;
};

/// Attention to the rows that another stack has made, with a bias in each projection.
struct CrossAttentionSpec {
  int64_t head_count = 0;
};

/// Causal self-attention whose keys and values are made from one short row for each token.
struct LatentAttentionSpec {
  int64_t head_count = 0;
  int64_t query_rank = 0;  ///< 0 where one matrix gives the queries.
  int64_t latent_rank = 0;
  int64_t plain_size = 0;  ///< Of a query or key, before the part that RoPE turns.
  int64_t value_size = 0;
  float scale = 1;
  RopeSpec rope;
  bool pairs_neighbours = false;
  float norm_epsilon = 0;
  bool has_bias = false;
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

/// Mamba-2: a short convolution, the recurrence without its correction, a gate and a norm.
struct SelectiveScanSpec {
  RecurrentHeads heads;
  int64_t tap_count = 0;
  float norm_epsilon = 0;
  int64_t norm_group_count = 1;
  bool has_tap_biases = false;
  bool has_bias = false;
};

/// A feed-forward part.
struct DenseSpec {
  int64_t inner_width = 0;
  Activation activation = Activation::silu;
  bool is_gated = true;
  bool has_bias = false;
  std::string prefix = {};  ///< Of its parameters' names.
  bool is_packed = false;   ///< One matrix gives the gate and what it gates.
  bool is_squared = false;  ///< Its activation is.
};

/// A mixture of experts.
struct ExpertsSpec {
  int64_t count = 0;
  int64_t chosen_count = 0;
  int64_t inner_width = 0;
  bool normalises = false;                     ///< The chosen experts' weights sum to 1.
  float balancing_weight = 0;                  ///< Of this layer's balancing loss.
  std::optional<DenseSpec> shared = {};        ///< One more, which every token takes.
  bool gates_shared = true;                    ///< By a sigmoid.
  std::optional<SigmoidRouting> sigmoid = {};  ///< Without it, scores are a softmax.
  bool has_choice_biases = false;
  ExpertCurve curve = ExpertCurve::swiglu;
  bool has_bias = false;    ///< In the router and the experts.
  int64_t input_width = 0;  ///< Unless 0, rows are projected to this for the experts, and back.
  /// With it, the part takes the stream as it is, and its router has a norm of its own. Each expert
  /// then also has a learnt factor.
  std::optional<NormSpec> input_norm = {};
};

/// The sum of a dense part and of experts that have an `input_norm`. It takes the stream as it is.
struct SideBySideSpec {
  NormSpec before_dense;
  DenseSpec dense;
  NormSpec after_dense;
  ExpertsSpec experts;
  NormSpec after_experts;
};

/// The embedding that a layer has for itself, behind a gate from the stream.
struct LayerEmbeddingSpec {
  int64_t width = 0;
  Activation activation = Activation::gelu_tanh;
};

using PartSpec = std::variant<AttentionSpec, LatentAttentionSpec, ConvolutionSpec, RecurrenceSpec,
                              SelectiveScanSpec, DenseSpec, ExpertsSpec, SideBySideSpec,
                              LayerEmbeddingSpec, CrossAttentionSpec>;

/// Adds `scale * after(part(before(stream)))` to the residual stream.
struct Branch {
  PartSpec part;
  std::optional<NormSpec> before;
  std::optional<NormSpec> after = {};
  float scale = 1;
  bool scales_stream = false;           ///< The sum is then multiplied by a stored number.
  std::optional<NormSpec> on_sum = {};  ///< Or it is normalised.
};

using Layer = std::vector<Branch>;

struct InputSpec {
  int64_t vocabulary_size = 0;
  float scale = 1;
  int64_t position_count = 0;   ///< Unless 0, positions have an embedding.
  int64_t layer_width = 0;      ///< Unless 0, so has each layer, for its `LayerEmbeddingSpec`.
  int64_t position_offset = 0;  ///< The rows of their table before the first position.
  int64_t type_count = 0;       ///< Unless 0, the types of tokens have an embedding too.
  std::optional<NormSpec> norm = {};
};

struct HeadSpec {
  bool is_tied = false;
  float divisor = 1;  ///< Of the logits.
  float cap = 0;      ///< Unless 0, they bend towards it by a tanh.
};

/// Scores a whole text: a layer, tanh or else GELU and a norm, and one more layer.
struct ScoreSpec {
  int64_t label_count = 0;
  bool has_bias = true;  ///< In the first layer.
  std::optional<NormSpec> norm = {};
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
  std::optional<NormSpec> last;
  HeadSpec head;
  std::optional<MultiTokenSpec> multi_token = {};
  std::optional<ScoreSpec> scores = {};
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
/// The experts, unless the config lists the layer as dense.
PartSpec feed_forward_of(const ModelConfig& config, int64_t layer, const ExpertsSpec& experts);
/// Attention with gates or a recurrence, by the layer's kind.
PartSpec gated_mixer_of(const ModelConfig& config, int64_t layer);

/// Throws for an encoder, which predicts no token.
void require_decoder(const ModelConfig& config);

/// Throws if the config describes no model. One of no known family is built from plain layers.
Blueprint blueprint_of(const ModelConfig& config);

}  // namespace ingot
