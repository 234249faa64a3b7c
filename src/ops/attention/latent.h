#pragma once

#include "ingot/attention.h"
#include "ops/cache/cache.h"

// Latent attention. A token has one latent row, which a matrix for each head makes into a key and
// another into a value. All heads' keys end in the same turned part.

namespace ingot {

/// Each `[batch, time, heads, head size]`.
struct AttentionHeads {
  Tensor query;
  Tensor key;
  Tensor value;
};

struct LatentHeads {
  Tensor plain_queries;   ///< `[batch, time, heads, plain size]`
  Tensor turned_queries;  ///< `[batch, time, heads, turned size]`
  Tensor latents;         ///< `[batch, time, rank + turned size]`, ending in the keys' turned part.
  Tensor key_weights;     ///< `[heads, rank, plain size]`, in any type.
  Tensor value_weights;   ///< `[heads, value size, rank]`, in any type.

  AttentionHeads expanded() const;
};

/// The heads of the result are joined.
Tensor latent_attention(const LatentHeads& heads, const AttentionOptions& options);

/// The same with no gradient, for a cache that keeps only the latents.
Tensor cached_latent_attention(const LatentHeads& heads, float scale, const PagedCache& cache,
                               const CachePlaces& places, CacheElement element);

}  // namespace ingot
