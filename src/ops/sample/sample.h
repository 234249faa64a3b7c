#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot {

/// How to draw one row's token. Kernels read it as words, in this order.
struct Draw {
  uint32_t is_wanted = 0;
  uint32_t sequence = 0;  ///< Its row of the counts and masks.
  uint32_t seed_low = 0;
  uint32_t seed_high = 0;
  uint32_t number = 0;  ///< Among the draws of that seed.
  uint32_t top_k = 0;
  uint32_t is_penalised = 0;
  uint32_t is_masked = 0;
  float temperature = 1;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
};

constexpr int64_t draw_words = sizeof(Draw) / sizeof(uint32_t);

/// All i32.
struct SamplingTensors {
  Tensor draws;  ///< `[rows, draw_words]`.
  /// `[sequences, vocabulary]`: 1 for a token of the prompt, plus 2 for each draw of it, plus
  /// `bias_in_count`.
  Tensor counts;
  Tensor masks;   ///< `[sequences, words]`, with a bit set for each token that is allowed.
  Tensor tokens;  ///< `[rows]`: the results, or -1 where the logits are not finite or all masked.
};

/// A bias of less than 128 either way, as the high bits of a count. A penalised draw adds it.
int32_t bias_in_count(float bias);

/// From `[rows, vocabulary]`. Tokens that tie with the last one that a filter keeps are kept too.
void sample_tokens(const Tensor& logits, const SamplingTensors& tensors);

/// `ids`, where one below 0 stands for `tokens[-1 - id]`.
Tensor feed_tokens(const Tensor& ids, const Tensor& tokens);

}  // namespace ingot
