#pragma once

#include <functional>

#include "core/view.h"
#include "ingot/ops.h"

namespace ingot {

/// `cap` times tanh of the logits over `cap`; or for a cap of 0 the logits themselves.
Tensor capped(const Tensor& logits, float cap);

/// A few tensors of this many logits are held at once. More reads the output matrix less often.
constexpr int64_t usual_chunk_elements = int64_t{1} << 26;

/// Joins what `score` makes of each chunk of the rows of `x`, which is to go by way of their
/// logits. The backward pass calls it again, so no logits are kept.
Tensor score_in_chunks(const Tensor& x, int64_t vocabulary_size,
                       const std::function<Tensor(const Tensor& rows, Range)>& score,
                       int64_t chunk_elements = usual_chunk_elements);

/// `cross_entropy(logits_of(x), targets)` in such chunks.
Tensor chunked_cross_entropy(const Tensor& x, int64_t vocabulary_size,
                             const std::function<Tensor(const Tensor& rows)>& logits_of,
                             const Tensor& targets, const CrossEntropyOptions& options,
                             int64_t chunk_elements = usual_chunk_elements);

/// 1 for each target that counts, and else 0.
Tensor counted_targets(const Tensor& targets, const CrossEntropyOptions& options = {});
/// Of the values for which `counted` is 1, or 0 without any.
Tensor counted_mean(const Tensor& values, const Tensor& counted);

}  // namespace ingot
