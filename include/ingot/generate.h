#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/chat.h"
#include "ingot/grammar.h"
#include "ingot/model.h"
#include "ingot/percept.h"
#include "ingot/tokenizer.h"

namespace ingot {

struct ReplyPlan;

/// The penalties and biases apply first, and then the rest in the order of their members here.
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
  /// By token: from -100 to 100, added to its logit after the penalties, to the nearest 1/64.
  std::map<int32_t, float> logit_bias = {};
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
  /// The reply is a text of its own, and loses the space that some tokenizers put before one.
  bool starts_text = false;
  std::optional<Grammar> grammar;  ///< The reply can end only as one of its texts.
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

  /// From `ChatFormat::prepare`. Reasoning and calls are then told from the text, to which alone
  /// `stop`, `grammar` and `on_text` apply.
  std::shared_ptr<const ReplyPlan> plan = {};
  /// Receives the text too, in its place among the reasoning and the calls.
  std::function<void(const ReplyEvent&)> on_event = {};

  std::string adapter = {};  ///< The name of one from `load_adapters`, or empty for none.
  /// The prompt's pictures and sounds, in order.
  std::vector<Percept> percepts = {};
};

enum class StopReason : uint8_t { length, end_token, stop_string, cancelled, failure };

struct Generation {
  std::string text;
  std::vector<int32_t> ids;  ///< The new tokens, without an end token.
  std::vector<TokenScore> scores;
  StopReason stop_reason = StopReason::length;
  std::string failure;        ///< Why, for that reason.
  int64_t reused_tokens = 0;  ///< How many of the prompt's were already in the cache.

  std::string stop_string = {};              ///< The one that ended it, for that reason.
  std::optional<TokenScore> end_score = {};  ///< Of the end token, if one was drawn and scored.
  // With a plan:
  std::string reasoning = {};
  int64_t reasoning_tokens = 0;
  std::vector<ToolCall> calls = {};  ///< The last one's arguments may have been cut short.

  std::optional<int32_t> end_token = {};  ///< The one that was drawn, if any was.
};

/// `options`, changed for a reply that is the assistant's turn in a chat.
GenerateOptions for_chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                         GenerateOptions options = {});

/// A prompt's ids. An empty one starts from the begin token, else a newline, else token 0.
std::vector<int32_t> encode_prompt(const ModelConfig& config, const Tokenizer& tokenizer,
                                   std::string_view prompt);

/// The score of each of `ids` but the first, after those before it, in one pass without a cache.
std::vector<TokenScore> score_tokens(const Model& model, const Tokenizer& tokenizer,
                                     std::span<const int32_t> ids, int64_t likeliest_count);

/// Continues `prompt` with an Engine of its own. A prompt longer than the context is an error.
Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options = {});

}  // namespace ingot
