#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/ops.h"
#include "ingot/rope.h"

namespace ingot {

enum class NormKind : uint8_t { layer, rms };

/// How a layer mixes its tokens. The last two do not, and are only a feed-forward part.
enum class LayerKind : uint8_t {
  attention,
  sliding_attention,
  convolution,
  recurrence,
  feed_forward,
  experts
};

/// The layers that have biases, in a model where not all do.
struct SomeBiases {
  bool query_key_value = false;
  bool attention_output = false;
  bool feed_forward = false;
  bool convolution = false;  ///< With its two projections.
};

/// Granite's constants.
struct Multipliers {
  float embedding = 1;
  float residual = 1;   ///< Of each branch that joins the residual stream.
  float attention = 0;  ///< Of the scores. 0 means 1 / sqrt(head size).
  float logit_divisor = 1;
};

/// What a model's makers recommend, where they say.
struct SamplingDefaults {
  std::optional<float> temperature;  ///< 0 for greedy decoding.
  std::optional<int64_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;

  bool operator==(const SamplingDefaults&) const = default;
};

/// What only some families have. Each of those reads the members that it needs.
struct ModelExtras {
  double rotary_share = 1;                 ///< Of a head, from its start, that RoPE turns.
  std::optional<RopeConfig> sliding_rope;  ///< For the layers with a window.
  bool scales_embeddings = false;          ///< By the square root of the width.
  std::vector<int64_t> layers_without_rope;
  /// Queries are multiplied by 1 + growth * ln(1 + the whole periods before their position).
  float query_growth = 0;
  int64_t query_growth_period = 1;
  float logit_cap = 0;  ///< Unless 0, a logit becomes `cap * tanh(logit / cap)`.

  /// Of the layers without a window, where they differ from the others.
  int64_t full_head_size = 0;
  int64_t full_key_value_head_count = 0;
  bool full_keys_are_values = false;  ///< One projection gives both.
  /// So many last layers attend to the keys and values of the last earlier one of their kind.
  int64_t borrowing_layer_count = 0;
  bool widens_borrowing_layers = false;  ///< Their feed-forward parts are twice as wide.
  int64_t layer_input_width = 0;         ///< Of an embedding that each layer gets for itself.

  /// Of latent attention, where `head_size` is the part of a key that RoPE turns.
  int64_t latent_rank = 0;
  int64_t query_rank = 0;      ///< 0 where one matrix gives the queries.
  int64_t plain_key_size = 0;  ///< The rest of a key.
  int64_t latent_value_size = 0;
  float latent_norm_epsilon = 1e-6F;
  bool rope_pairs_neighbours = false;  ///< It turns those together, and not a head's two halves.
  float score_growth = 0;  ///< Scores are multiplied by (1 + growth * ln(RoPE's factor) / 10)^2.

  /// Of recurrent layers. Each key head serves a run of the heads.
  int64_t recurrent_head_count = 0;
  int64_t recurrent_key_head_count = 0;
  int64_t recurrent_key_size = 0;
  int64_t recurrent_value_size = 0;
  bool has_tap_biases = false;
  bool has_recurrent_biases = false;  ///< In the two projections.
  bool norms_by_key_head = false;     ///< Mamba-2's norm takes each run of heads on its own.

  int64_t expert_count = 0;
  int64_t chosen_expert_count = 0;  ///< By each token.
  int64_t expert_width = 0;
  int64_t shared_expert_width = 0;    ///< Of one that every token takes, or 0 for none.
  bool normalises_choices = false;    ///< The chosen experts' weights sum to 1.
  std::vector<int64_t> dense_layers;  ///< Those without experts, in order.
  /// Training adds this much of the layers' mean balancing loss, if it `balances_experts`.
  float balancing_weight = 0.001F;
  bool balances_experts = false;
  /// Where experts are scored by a sigmoid. They lie in groups, of which a token chooses some.
  int64_t expert_group_count = 1;
  int64_t chosen_group_count = 1;
  float expert_scale = 1;          ///< Of the chosen experts' weights.
  bool has_choice_biases = false;  ///< They count for the choosing alone, and are not trained.
  int64_t expert_input_width = 0;  ///< Unless 0, the experts work on rows projected to this.

  /// It was read from a folder that also holds other towers, which decides an adapter's names.
  bool is_text_side = false;
  /// One more layer guesses the token after the next. No file sets this; `LoadOptions` does.
  bool has_multi_token_head = false;

  /// A JSON object of the settings in generation_config.json that Ingot keeps and does not follow.
  std::string other_generation;
  /// What the model's files say and Ingot does not follow. Loading it prints these on stderr.
  std::vector<std::string> warnings;

  bool is_encoder = false;     ///< A token also sees those after it, so the model cannot generate.
  bool sees_pictures = false;  ///< A picture's rows see each other in the layers with a window.
  /// How many of RoPE's frequencies go to time, height and width. Empty for an even share.
  std::vector<int64_t> axis_sections;
  int64_t type_count = 0;        ///< Of tokens: which text of a pair they are in.
  int64_t position_offset = 0;   ///< The row of the first position's embedding.
  int64_t label_count = 0;       ///< Unless 0, a head gives a whole text so many scores.
  bool scores_mean = false;      ///< It reads the mean of the tokens, and not the first.
  bool has_score_bias = true;    ///< In the first of its two layers.
  bool squashes_scores = true;   ///< A lone score goes through a sigmoid.
  bool has_norm_biases = false;  ///< In a model that has no other biases by default.
  bool is_bare =
      false;  ///< transformers loads it without a head, which decides an adapter's names.
};

/// Describes a decoder. The defaults are those of the smallest GPT-2; `family_config` gives those
/// of another family.
struct ModelConfig {
  std::string family = "gpt2";  ///< Hugging Face's `model_type`: decides how it is saved.
  int64_t vocabulary_size = 50257;
  int64_t context = 1024;
  int64_t width = 768;
  int64_t layer_count = 12;
  int64_t head_count = 12;
  int64_t key_value_head_count = 0;  ///< 0 means as many as the query has.
  int64_t head_size = 0;             ///< 0 means the width over the number of heads.
  int64_t feed_forward_width = 0;    ///< 0 means four times the width.
  Activation activation = Activation::gelu_tanh;
  float norm_epsilon = 1e-5F;
  bool biases = true;           ///< In every projection and layer norm.
  bool tied_embeddings = true;  ///< The token embedding is also the output projection.

  SomeBiases some_biases;
  NormKind norm = NormKind::layer;
  std::optional<RopeConfig> rope;  ///< Without it, positions have an embedding.
  bool packed_projections = true;  ///< One matrix gives queries, keys and values.
  bool head_norms = false;         ///< An RMS norm on each head of the queries and keys.
  bool gated_feed_forward = false;
  std::vector<LayerKind> layer_kinds;  ///< One for each layer, or empty for attention in all.
  int64_t window = 0;                  ///< The keys that a query sees in sliding attention.
  int64_t convolution_taps = 3;
  Multipliers multipliers;

  std::optional<int32_t> begin_token;
  std::vector<int32_t> end_tokens;
  SamplingDefaults sampling;
  ModelExtras extras;

  int64_t inner_width() const { return feed_forward_width > 0 ? feed_forward_width : 4 * width; }
  int64_t head_width() const { return head_size > 0 ? head_size : width / head_count; }
  int64_t key_value_heads() const {
    return key_value_head_count > 0 ? key_value_head_count : head_count;
  }
  /// The elements of a head that RoPE turns.
  int64_t rotary_width() const {
    return static_cast<int64_t>(static_cast<double>(head_width()) * extras.rotary_share);
  }
  /// Of all heads together.
  int64_t query_width() const { return head_count * head_width(); }
  int64_t key_value_width() const { return key_value_heads() * head_width(); }

  float attention_scale() const {
    return multipliers.attention != 0 ? multipliers.attention
                                      : 1 / std::sqrt(static_cast<float>(head_width()));
  }

  LayerKind kind_of(int64_t layer) const {
    return layer_kinds.empty() ? LayerKind::attention : layer_kinds[static_cast<size_t>(layer)];
  }
  /// 0 for none.
  int64_t window_of(int64_t layer) const {
    return kind_of(layer) == LayerKind::sliding_attention ? window : 0;
  }
};

/// What all models of a Hugging Face `model_type` have in common. The sizes are still to be set.
ModelConfig family_config(std::string_view family);

}  // namespace ingot
