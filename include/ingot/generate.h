#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/model.h"
#include "ingot/tokenizer.h"

namespace ingot {

/// The penalties apply first, and then the rest in the order of their members here.
struct SamplingOptions {
  float temperature = 1;  ///< 0 always takes the most likely token.
  int64_t top_k = 0;      ///< Keeps this many of the most likely tokens; 0 keeps all.
  float top_p = 1;        ///< Keeps the fewest that together have this much probability.
  float min_p = 0;        ///< Keeps those at least this likely, relative to the most likely.
  uint64_t seed = 0;

  /// Divides a positive logit, and multiplies a negative one, of each token in the prompt or reply.
  float repetition_penalty = 1;
  float frequency_penalty = 0;  ///< Is subtracted for each time that the reply has a token.
  float presence_penalty = 0;   ///< Is subtracted once if it has it.
};

/// `fallback`, changed by whatever the model's makers recommend.
SamplingOptions recommended_sampling(const ModelConfig& config, SamplingOptions fallback = {});

/// Of the model's own distribution, before any penalty, temperature or filter.
struct ScoredToken {
  int32_t id = 0;
  float log_probability = 0;
};

struct TokenScore {
  ScoredToken chosen;
  std::vector<ScoredToken> likeliest;  ///< The most likely first.
};

struct GenerateOptions {
  int64_t max_tokens = 128;
  SamplingOptions sampling;
  std::vector<std::string> stop;    ///< The text ends just before the first of these.
  std::vector<int32_t> end_tokens;  ///< Besides the model's own.
  bool ignore_end = false;          ///< Takes end tokens as any other.
  /// When the context is full, forgets its older half and carries on, instead of stopping.
  bool context_shift = false;
  /// If present, each token is scored, with this many of the likeliest in its place.
  std::optional<int64_t> log_probabilities;

  /// Receives the text as it becomes certain, in whole characters.
  std::function<void(std::string_view)> on_text;
  /// Receives each token's score, before the text that the token completes.
  std::function<void(const TokenScore&)> on_score;
  /// Is asked before each step.
  std::function<bool()> is_cancelled;
};

enum class StopReason : uint8_t { length, end_token, stop_string, cancelled, failure };

struct Generation {
  std::string text;
  std::vector<int32_t> ids;  ///< The new tokens, without an end token.
  std::vector<TokenScore> scores;
  StopReason stop_reason = StopReason::length;
  std::string failure;        ///< Why, for that reason.
  int64_t reused_tokens = 0;  ///< How many of the prompt's were already in the cache.
};

/// A prompt's ids. An empty one starts from the begin token, else a newline, else token 0.
std::vector<int32_t> encode_prompt(const ModelConfig& config, const Tokenizer& tokenizer,
                                   std::string_view prompt);

/// Continues `prompt` with an Engine of its own. A prompt longer than the context is an error.
Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options = {});

}  // namespace ingot
