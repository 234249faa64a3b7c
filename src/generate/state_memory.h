#pragma once

#include "generate/layout.h"
#include "ingot/sequence.h"
#include "ops/cache/cache.h"

// What a model's state takes on its device.

namespace ingot {

CacheElement element_of(const Model& model, CacheType cache);

/// The most pages that the device can bind for one layer.
int64_t most_pages(const Model& model, CacheType cache);

/// With no more snapshots than the device can bind. Throws if anything else does not fit.
StateSizes fitted(const Model& model, CacheType cache, StateSizes sizes);

size_t state_bytes(const Model& model, CacheType cache, const StateSizes& sizes);

/// For each branch. Layers of one pool share `tables`, which has one for each.
std::vector<PagedCache> allocate_state(const Model& model, CacheType cache,
                                       const StateLayout& layout, std::span<const Tensor> tables);

}  // namespace ingot
