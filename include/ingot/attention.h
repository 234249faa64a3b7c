#pragma once

#include "ingot/ops.h"
#include "ingot/random.h"
#include "ingot/tensor.h"

namespace ingot {

struct AttentionOptions {
  /// Query i sees key j when j <= i + (key count - query count). A query that sees none gives 0.
  bool causal = false;
  /// Under a causal mask, a query sees at most this many keys, ending with its own. 0 means all.
  int64_t window = 0;
  /// For packed examples under a causal mask: each token's i32 position within its example,
  /// `[batch, time]`, so 0 or one more than the token before. Query i sees keys from i minus that.
  Tensor example_positions = {};
  float scale = 0;  ///< 0 means 1 / sqrt(head size).
  float dropout = 0;
  RandomKey key = {};  ///< Needed for dropout.
  /// Under a causal mask, a query also sees this many keys after its own.
  int64_t lookahead = 0;
  /// In place of `example_positions`: the most keys before and after its own that each query sees,
  /// as i32 `[batch, time, 2]`. Neither bound may lie before that of the query before.
  Tensor reach = {};
};

/// Flash attention on `[batch, time, heads, head size]`. The scores are never stored. Keys and
/// values may have fewer heads, each of which then serves a run of neighbouring query heads.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

/// The same on one projection's output, `[batch, time, 3, heads, head size]`, whose gradient is
/// then written in one piece.
Tensor packed_attention(const Tensor& query_key_value, const AttentionOptions& options = {});

}  // namespace ingot
