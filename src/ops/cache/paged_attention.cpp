// Chooses among the kernels that attend over a KV cache, and queues them.

#include "ops/cache/paged_attention.h"

#include "kernels/attend_by_row.h"
#include "kernels/attend_by_tile.h"
#include "kernels/cache_attention.h"
#include "kernels/cache_merge.h"
#include "kernels/constants/cache_merge.h"
#include "ops/attention/sinks.h"
#include "ops/cache/page_tiles.h"

namespace ingot {
namespace {

using page_tiles::least_split_keys;
constexpr int64_t least_splits = slang::cache_merge::splits_at_once;
// Beyond this, the empty splits of short sequences cost more than a long one gains.
constexpr int64_t most_waves = 16;
// From here on, small groups fill the device, and spend less of their time starting and ending.
constexpr int64_t crowded_groups_per_unit = 6;

/// The size that the tensor cores' kernels pad a head to, or 0 if they do not take it.
int padded_head_size(const Device& device, const CachedHeads& heads) {
  const bool suits = device.info().cuda_capability >= 80 && heads.element.bits != 32 &&
                     heads.has_values && heads.head_size % pack_size == 0 && heads.head_size <= 512;
  return suits ? static_cast<int>(std::max(std::bit_ceil(u32(heads.head_size)), 64U)) : 0;
}

int64_t groups_per_row(const Device& device, const CachedHeads& heads) {
  if (padded_head_size(device, heads) == 0) return heads.head_count;
  return heads.key_head_count *
         divide_up(heads.head_count / heads.key_head_count, page_tiles::row_lines);
}

template <bool OnHopper>
uint32_t tile_shared_bytes(int head_size) {
  const uint32_t keys =
      head_size > 128 ? page_tiles::tile_keys<256, OnHopper> : page_tiles::tile_keys<128, OnHopper>;
  return (page_tiles::tile_lines + 4 * keys) * head_size * 2;
}

class PagedAttention {
 public:
  PagedAttention(const View& queries, const PagedCache& cache, const CachePlaces& places,
                 const CachedAttention& options)
      : device_(queries.device),
        queries_(queries),
        cache_(cache),
        places_(places),
        options_(options),
        heads_(options.heads),
        shape_(shape_of(heads_, cache, places)),
        rule_{options.scale, options.cap, u32(options.window), options.sinks.defined()},
        sinks_(as_f32_vector(options.sinks)),
        padded_size_(options.scale > 0 ? padded_head_size(device_, heads_) : 0) {}

  Tensor run() const {
    const bool takes_tiles = padded_size_ > 0 && padded_size_ <= 256;
    const bool takes_copies = padded_size_ == 0 && options_.cap == 0;
    const int64_t row_count = queries_.shape[1];
    const int64_t single_count = places_.long_runs.empty() || !(takes_tiles || takes_copies)
                                     ? row_count
                                     : places_.long_runs.front().first_row;
    if (!takes_copies || single_count == row_count) {
      const View output = View::allocate(device_, queries_.shape, queries_.dtype);
      if (single_count > 0) attend_by_row(output.slice(1, {0, single_count}));
      if (single_count < row_count) attend_by_tile(output, single_count);
      return Tensor(output);
    }

    std::vector<Tensor> parts;
    if (single_count > 0) {
      parts.push_back(Tensor::empty(device_, {1, single_count, heads_.head_count, heads_.head_size},
                                    queries_.dtype));
      attend_by_row(parts.back().view());
    }
    for (const LongRun& run : places_.long_runs) parts.push_back(attend_in_copy(run));
    return parts.size() == 1 ? parts.front() : concatenate(parts, 1);
  }

 private:
  uint32_t row_type() const {
    using enum page_tiles::RowType;
    const DType dtype = queries_.dtype;
    return static_cast<uint32_t>(dtype == DType::f32 ? f32 : dtype == DType::bf16 ? bf16 : f16);
  }

  /// For the first rows, as many as `output` has.
  void attend_by_row(const View& output) const {
    const int64_t row_count = output.shape[1];
    const int64_t line_count = row_count * heads_.head_count;
    const int64_t splits = places_.split_count;
    const View partials =
        splits > 1 ? View::allocate(device_, {line_count, splits, heads_.head_size + 2}, DType::f32)
                   : View{};
    const int bits = heads_.element.bits;
    const int64_t group_count = row_count * groups_per_row(device_, heads_) * splits;
    const bool is_crowded = padded_size_ <= 256 && !is_invariant(device_) &&
                            group_count >= crowded_groups_per_unit * device_.info().compute_units;
    const View queries = queries_.slice(1, {0, row_count});
    launch_whole(
        device_,
        starting_early(
            padded_size_ > 0
                ? plan_on_gpu(
                      device_, kernels::attend_by_row,
                      {shape_, rule_, u32(row_count), u32(splits), row_type(), as_words(queries),
                       sinks_, places_.places.view(), cache_.tables.view(), cache_.slots.view(),
                       as_words(output), partials},
                      group_count, {padded_size_, bits, is_crowded ? 2 : 8})
                : plan(device_, kernels::attend_in_cache,
                       {shape_, teams_for_heads(group_size, heads_.head_size), u32(row_count),
                        u32(splits), rule_, queries, sinks_, places_.places.view(),
                        cache_.tables.view(), cache_.slots.view(), output, partials},
                       line_count * splits, {bits})));
    if (splits == 1) return;
    const int64_t count = output.element_count();
    launch_whole(device_, starting_early(plan_on_gpu(
                              device_, kernels::merge_splits,
                              {u32(count), u32(heads_.head_size), u32(splits), partials, output},
                              divide_up(count, group_size))));
  }

  void attend_by_tile(const View& output, int64_t first_row) const {
    const int64_t line_count =
        (output.shape[1] - first_row) * heads_.head_count / heads_.key_head_count;
    const bool on_hopper = device_.info().cuda_capability == 90;
    Launch launch = plan_on_gpu(
        device_, kernels::attend_by_tile,
        {shape_, rule_, u32(first_row), row_type(), as_words(queries_), sinks_,
         places_.places.view(), cache_.tables.view(), cache_.slots.view(), as_words(output)},
        divide_up(line_count, page_tiles::tile_lines) * heads_.key_head_count,
        {padded_size_, heads_.element.bits, on_hopper ? 3 : 2});
    launch.shared_bytes =
        on_hopper ? tile_shared_bytes<true>(padded_size_) : tile_shared_bytes<false>(padded_size_);
    launch_whole(device_, launch);
  }

  /// Copying a sequence out costs little beside its attention, which is then that of training.
  Tensor attend_in_copy(const LongRun& run) const {
    const int64_t window = options_.window;
    const int64_t first = window > 0 ? std::max<int64_t>(run.past + 1 - window, 0) : 0;
    const View both = gather_sequence(cache_, places_, heads_, run, first, queries_.dtype).view();
    return attention_with_sinks(
        Tensor(queries_.slice(1, {run.first_row, run.first_row + run.length})),
        Tensor(both.select(2, 0)), Tensor(both.select(2, both.shape[2] - 1)), options_.sinks,
        {.causal = true, .window = window, .scale = options_.scale});
  }

  const Device& device_;
  const View& queries_;
  const PagedCache& cache_;
  const CachePlaces& places_;
  const CachedAttention& options_;
  const CachedHeads& heads_;
  kernels::CacheShape shape_;
  kernels::ScoreRule rule_;
  View sinks_;
  int padded_size_;
};

}  // namespace

kernels::CacheShape shape_of(const CachedHeads& heads, const PagedCache& cache,
                             const CachePlaces& places) {
  return {.row_count = u32(places.places.size(1)),
          .table_length = u32(cache.tables.size(1)),
          .head_count = u32(heads.head_count),
          .key_head_count = u32(heads.key_head_count),
          .head_size = u32(heads.head_size),
          .bits = u32(heads.element.bits),
          .is_fp8 = heads.element.is_fp8,
          .slot_words = u32(cache_slot_words(heads)),
          .first_value_head = heads.has_values ? u32(heads.key_head_count) : 0};
}

RowTeams teams_for_heads(int64_t count, int64_t head_size) {
  return {count, head_size, std::bit_ceil(u32(divide_up(head_size, pack_size)))};
}

int64_t cache_split_count(const Device& device, const CachedHeads& heads, KeyCounts keys) {
  const bool on_tensor_cores = padded_head_size(device, heads) > 0;
  // Up to this many keys, a launch to join the splits costs more than they gain.
  const int64_t unsplit_keys = (on_tensor_cores ? 2 : 1) * int64_t{least_split_keys};
  if (device.info().is_host || keys.longest <= unsplit_keys) return 1;
  // What each group would take if the work were spread evenly over all that can run at once.
  const int64_t resident_groups = int64_t{on_tensor_cores ? 2 : 4} * device.info().compute_units;
  const int64_t even_keys = keys.total * groups_per_row(device, heads) / resident_groups;
  if (keys.longest < 2 * even_keys) return 1;
  const int64_t wanted =
      std::min(keys.longest / std::max<int64_t>(even_keys, least_split_keys / 2),
               most_waves * resident_groups / (keys.row_count * groups_per_row(device, heads)));
  return std::max<int64_t>(std::bit_floor(u32(wanted)), least_splits);
}

Tensor attend_in_pages(const View& queries, const PagedCache& cache, const CachePlaces& places,
                       const CachedAttention& options) {
  return PagedAttention(queries, cache, places, options).run();
}

}  // namespace ingot
