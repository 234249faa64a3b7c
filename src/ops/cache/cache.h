#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "ingot/tensor.h"
#include "kernels/constants/slots.h"

// What layers remember during generation.
//
// Attention has a slot for each token, in pages that sequences hold in any order. It is i32
// `[slots, words]`. A slot has the keys' heads and then the values', each padded to whole packs, as
// f32, f16 or bytes. A byte is a multiple of its head's f32 scale, as an fp8 or as a whole number
// plus 128, and the scales follow the last head.
//
// A convolution or a recurrence has a slot for each sequence, in f32 `[slots, floats]`.

namespace ingot {

using slang::slots::page_length;

/// The rows of one sequence in a pass, and the slots of its state before and after them. They may
/// be the same. A source of 0 stands for zeros.
struct StateRun {
  uint32_t first_row = 0;
  uint32_t length = 0;
  uint32_t source = 0;
  uint32_t destination = 0;
};

/// Rows of one sequence that are enough to share their reading of it.
struct LongRun {
  int64_t first_row = 0;
  int64_t length = 0;
  int64_t past = 0;  ///< The tokens before them.
};

/// Where the rows of a pass belong. Those of one sequence are neighbours, in order.
struct CachePlaces {
  Tensor places;  ///< i32 `[2, rows]`: each row's position, then its sequence.
  Tensor runs;    ///< i32 `[runs, 4]`, each a StateRun. There are no more of them than rows.
  std::span<const LongRun> long_runs = {};  ///< These are the last rows.
  int64_t split_count = 1;                  ///< For the rows before them, from `cache_split_count`.
};

struct CacheElement {
  int bits = 32;
  bool is_fp8 = false;
};

struct CachedHeads {
  int64_t head_count = 0;
  int64_t key_head_count = 0;
  int64_t head_size = 0;
  CacheElement element = {};
  /// Without, the keys are the values too. A slot then has the room of keys and values of half the
  /// size.
  bool has_values = true;
};

/// What a row of a projection has after its queries.
enum class ProjectedHeads : uint8_t {
  keys_and_values,
  keys,  ///< They are also the values, before their norm and RoPE.
  none,  ///< Another layer has filled the cache.
};

/// Queries that grow with their position, so that attention stays sharp over a long context.
struct QueryGrowth {
  float rate = 0;
  int64_t period = 1;

  float gain_at(int64_t position) const {
    const int64_t period_count = position / period;
    return 1 + rate * std::log(static_cast<float>(1 + period_count));
  }
};

struct CachedAttention {
  CachedHeads heads;
  float scale = 1;
  int64_t window = 0;
  float cap = 0;           ///< Unless 0, a score becomes `cap * tanh(score / cap)`.
  Tensor sinks = {};       ///< For each query head, the score of a key with no value; or absent.
  bool has_gates = false;  ///< Each query head is followed by as many columns that are not read.
  Tensor query_norm = {};  ///< The weights of an RMS norm on each head, or absent.
  Tensor key_norm = {};
  float norm_epsilon = 0;
  Tensor frequencies = {};  ///< RoPE's, for as many pairs as a head starts with, or absent.
  float amplitude = 1;
  ProjectedHeads projected = ProjectedHeads::keys_and_values;
  bool norms_values = false;  ///< As the others, with no weight.
  QueryGrowth growth = {};
};

/// One layer's slots for tokens.
struct PagedCache {
  Tensor slots;
  /// i32 `[sequences, pages]`: each sequence's pages. Those before a window are never read.
  Tensor tables;
};

int64_t cache_slot_words(const CachedHeads& heads);

/// The keys that the rows before the long runs see.
struct KeyCounts {
  int64_t row_count = 0;
  int64_t longest = 0;
  int64_t total = 0;

  void add(int64_t rows, int64_t keys) {
    *this = {row_count + rows, std::max(longest, keys), total + rows * keys};
  }
};

/// Into how many parts to cut each row's keys, so that they fill the device.
int64_t cache_split_count(const Device& device, const CachedHeads& heads, KeyCounts keys);

/// Adds the rows' keys and values to `cache`, and attends to all up to them. A row of `projected`
/// has its queries, keys and values side by side.
Tensor cached_attention(const Tensor& projected, const PagedCache& cache, const CachePlaces& places,
                        const CachedAttention& options);

/// The same, but it attends only for the rows before the long runs, and is absent if there are
/// none.
Tensor cached_attention_of_short_runs(const Tensor& projected, const PagedCache& cache,
                                      const CachePlaces& places, const CachedAttention& options);
/// What the cache has of a run's sequence, from token `first` to the run's end: `[1, tokens, keys
/// and any values, key heads, head size]`.
Tensor gather_sequence(const PagedCache& cache, const CachePlaces& places, const CachedHeads& heads,
                       const LongRun& run, int64_t first, DType dtype);

/// `gated_convolution` in the same way; or, unless it `is_gated`, the SiLU of `causal_convolution`.
/// A slot has the inputs of one token fewer than there are taps.
Tensor cached_convolution(const Tensor& projected, const Tensor& states, const CachePlaces& places,
                          const Tensor& weight, const Tensor& bias, bool is_gated);

}  // namespace ingot
