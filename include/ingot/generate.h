#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/graph.h"
#include "ingot/model.h"
#include "ingot/tokenizer.h"

namespace ingot {

/// One sequence of tokens that a model reads piece by piece, with its KV cache.
class Sequence {
 public:
  /// `capacity` is the most tokens it will hold, at most the model's context.
  Sequence(Model model, int64_t capacity);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  /// Reads `ids` after those it holds, and returns the logits of the token that follows them.
  /// Reading a single token replays a captured graph.
  std::vector<float> append(std::span<const int32_t> ids);

  void clear() { size_ = 0; }
  int64_t size() const { return size_; }
  int64_t capacity() const { return capacity_; }

 private:
  Tensor read_chunk(std::span<const int32_t> ids);
  std::vector<float> read_one(int32_t id);

  Model model_;
  int64_t capacity_;
  int64_t size_ = 0;
  std::vector<LayerCache> cache_;

  Tensor step_inputs_;  // The id and its position, so that one upload carries both.
  Tensor step_logits_;
  std::optional<Graph> step_;
};

/// The filters apply in the order of their members here.
struct SamplingOptions {
  float temperature = 1;  ///< 0 always takes the most likely token.
  int64_t top_k = 0;      ///< Keeps this many of the most likely tokens; 0 keeps all.
  float top_p = 1;        ///< Keeps the fewest that together have this much probability.
  float min_p = 0;        ///< Keeps those at least this likely, relative to the most likely.
  uint64_t seed = 0;
};

/// Draws a token. The result depends only on the arguments; `draw` numbers the draws of one seed.
int32_t sample(std::span<const float> logits, const SamplingOptions& options, uint64_t draw);

struct GenerateOptions {
  int64_t max_tokens = 128;
  SamplingOptions sampling;
  std::vector<std::string> stop;  ///< The text ends just before the first of these.
  /// Receives the text as it becomes certain, in whole characters.
  std::function<void(std::string_view)> on_text;
};

enum class StopReason { length, end_token, stop_string };

struct Generation {
  std::string text;
  std::vector<int32_t> ids;  ///< The new tokens, without an end token.
  StopReason stop_reason = StopReason::length;
};

/// Continues `prompt`. An empty one starts from the begin token, else a newline, else token 0.
/// A prompt longer than the context is an error; when new tokens fill the context, the model
/// carries on from its second half.
Generation generate(const Model& model, const Tokenizer& tokenizer, std::string_view prompt,
                    const GenerateOptions& options = {});

}  // namespace ingot
