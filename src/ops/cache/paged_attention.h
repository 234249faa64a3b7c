#pragma once

#include "kernels/cache_rows.h"
#include "ops/cache/cache.h"
#include "ops/shared/rows.h"

namespace ingot {

kernels::CacheShape shape_of(const CachedHeads& heads, const PagedCache& cache,
                             const CachePlaces& places);

/// With a thread for each pack of a head.
RowTeams teams_for_heads(int64_t count, int64_t head_size);

/// For queries `[1, rows, heads, head size]`, whose keys and values are in the cache already.
Tensor attend_in_pages(const View& queries, const PagedCache& cache, const CachePlaces& places,
                       const CachedAttention& options);

}  // namespace ingot
