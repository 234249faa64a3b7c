#pragma once

#include <cstdint>

#include "ingot/tensor.h"
#include "ops/cache/cache.h"

// The gated delta rule. Each head has a matrix S of [key size, value size], which starts as 0, and
// each token does:
//
//   S = decay S
//   S = S + strength key (value - S^T key)^T
//   output = S^T query
//
// Mamba-2's selective scan is the same without the correction, `- S^T key`.

namespace ingot {

/// Each key head serves a run of neighbouring value heads.
struct RecurrentHeads {
  int64_t key_head_count = 0;
  int64_t head_count = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  bool corrects = true;

  int64_t key_width() const { return key_head_count * key_size; }
  int64_t value_width() const { return head_count * value_size; }
  int64_t state_floats() const { return value_width() * key_size; }
};

/// Throws unless the kernels take such heads.
void check_heads(const RecurrentHeads& heads);

/// Tensors are `[batch, time, heads, size]`. `gates` is f32, with the logarithm of the decay and
/// the strength in its last dimension. With `example_positions`, as for attention, each example
/// starts from 0. The backward pass runs the rule again, and holds S only between chunks of tokens.
Tensor delta_rule(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& gates,
                  const Tensor& example_positions = {}, bool corrects = true);

/// What is added to a head's sum of squares when it is brought to unit length.
constexpr float unit_length_epsilon = 1e-6F;

/// The rule's operands, before they are prepared. Rows of `mixed` have queries, keys and values
/// side by side. Keys get unit length, and queries that of 1 / sqrt(key size). For each head:
///
///   strength = sigmoid(strengths)
///   log(decay) = -exp(log_rates) softplus(steps + step_biases)
///
/// Unless the heads correct, `mixed` has values, keys and queries, which keep their lengths. There
/// are then no `strengths`: the softplus is the strength too. The output gains `skips` times the
/// value.
struct RawRecurrence {
  RecurrentHeads heads;
  Tensor mixed;
  Tensor strengths;
  Tensor steps;
  Tensor log_rates;
  Tensor step_biases;
  Tensor skips = {};
};

/// Prepares `[batch, time, ...]` for `delta_rule`, and joins the heads of its result.
Tensor recurrence(const RawRecurrence& raw, const Tensor& example_positions = {});

/// The same in one launch, with no gradient, for runs that carry S in the f32 `[slots, floats]`.
Tensor cached_recurrence(const RawRecurrence& raw, const Tensor& states, const CachePlaces& places);

}  // namespace ingot
