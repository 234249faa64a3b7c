#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

enum class RopeScaling : uint8_t { none, linear, llama3, yarn, longrope };

/// Rotary position embeddings, as transformers describes them.
struct RopeConfig {
  double theta = 10000;
  RopeScaling scaling = RopeScaling::none;
  double factor = 1;             ///< By how much a scaling slows the low frequencies.
  int64_t original_context = 0;  ///< For Llama 3 and YaRN: the context before it was stretched.

  /// Llama 3 blends the frequencies that make between these many turns in the original context.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;

  /// The same for YaRN, which by default rounds the range outwards to whole pairs.
  double beta_slow = 1;
  double beta_fast = 32;
  bool truncates = true;
  /// For YaRN, where absent means 1 + ln(factor) / 10, and for LongRoPE.
  std::optional<double> attention_factor;

  /// If not empty, one for each frequency. This is how GGUF stores Llama 3's scaling.
  std::vector<float> divisors;
  /// LongRoPE takes these in their place for a context longer than the original one.
  std::vector<float> long_divisors;

  /// In radians per position, one for each pair of a head's elements.
  std::vector<float> frequencies(int64_t head_size) const;
  float amplitude() const;
};

/// In each head of `[batch, time, heads, head size]`, turns element i and its partner in the second
/// half by the position times frequency i, and multiplies both by `amplitude`. Positions are i32
/// `[time]` or `[batch, time]`. Frequencies are f32, from 0 up to 4.
Tensor rope(const Tensor& x, const Tensor& positions, const Tensor& frequencies,
            float amplitude = 1);

}  // namespace ingot
