#pragma once

#include "generate/layout.h"
#include "ingot/sequence.h"
#include "ops/cache/cache.h"

// What a model's state takes on its devices.

namespace ingot {

/// For a model that computes in `dtype`.
CacheElement element_of(DType dtype, CacheType cache);

/// The most pages that each layer's device can bind for it.
int64_t most_pages(const Model& model, CacheType cache);

/// With no more snapshots than the device can bind. Throws if anything else does not fit.
StateSizes fitted(const Model& model, CacheType cache, StateSizes sizes);

size_t state_bytes(const StateSpec& state, CacheElement element, const StateLayout& layout);
size_t state_bytes_on(const Device& device, const Model& model, CacheType cache,
                      const StateSizes& sizes);

/// For each pool, its table of pages on each of the model's devices.
using PageTables = std::vector<std::vector<Tensor>>;

/// For each branch, on its layer's device.
std::vector<PagedCache> allocate_state(const Model& model, CacheType cache,
                                       const StateLayout& layout, const PageTables& tables);

}  // namespace ingot
