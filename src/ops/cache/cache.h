#pragma once

#include <cstdint>

#include "ingot/tensor.h"

// A layer's cache has a slot for each token, in pages that sequences hold in any order.
//
// For attention it is i32 `[slots, words]`. A slot has the keys' heads and then the values', each
// padded to whole packs, as f32, f16 or bytes. Bytes are 128 plus a multiple of their head's f32
// scale, and the scales follow the last head. For a convolution it is f32 `[slots, width]`.

namespace ingot {

constexpr int64_t page_length = 16;

/// Where the rows of a pass belong. Those of one sequence are neighbours, in order.
struct CachePlaces {
  Tensor places;  ///< i32 `[2, rows]`: each row's position, then its sequence.
  Tensor tables;  ///< i32 `[sequences, pages]`: each sequence's pages.
  /// If not 0, the rows are the last of one sequence of this length, and share their reading of it.
  int64_t run_end = 0;
  int64_t split_count = 1;  ///< Otherwise, from `cache_split_count`.
};

struct CachedHeads {
  int64_t head_count = 0;
  int64_t key_head_count = 0;
  int64_t head_size = 0;
  int bits = 32;
};

struct CachedAttention {
  CachedHeads heads;
  float scale = 1;
  int64_t window = 0;
  Tensor query_norm = {};  ///< The weights of an RMS norm on each head, or absent.
  Tensor key_norm = {};
  float norm_epsilon = 0;
  Tensor frequencies = {};  ///< RoPE's, or absent.
  float amplitude = 1;
};

int64_t cache_slot_words(const CachedHeads& heads);

/// Into how many parts to cut the keys of `head_count` heads in all, so that they fill the device.
int64_t cache_split_count(const Device& device, int64_t head_count, int64_t longest);

/// Adds the rows' keys and values to `cache`, and attends to all up to them. A row of `projected`
/// has its queries, keys and values side by side.
Tensor cached_attention(const Tensor& projected, const Tensor& cache, const CachePlaces& places,
                        const CachedAttention& options);

/// `gated_convolution` in the same way.
Tensor cached_convolution(const Tensor& projected, const Tensor& cache, const CachePlaces& places,
                          const Tensor& weight, const Tensor& bias);

}  // namespace ingot
