#include "ops/cache/cache.h"

#include "core/error.h"
#include "ingot/attention.h"
#include "kernels/cache_attention.h"
#include "kernels/cache_convolution.h"
#include "kernels/cache_merge.h"
#include "kernels/cache_rows.h"
#include "kernels/constants/cache_merge.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// A group has at least two teams, each with a thread for every pack of a head.
constexpr int64_t max_head_size = group_size / 2 * pack_size;

// Shorter splits fill the device sooner. Up to this many keys need no launch to join them.
constexpr int64_t split_length = 256;
constexpr int64_t least_splits = slang::cache_merge::splits_at_once;
constexpr int64_t groups_per_unit = 4;

kernels::CacheShape shape_of(const CachedHeads& heads, const PagedCache& cache,
                             const CachePlaces& places) {
  return {.row_count = u32(places.places.size(1)),
          .table_length = u32(cache.tables.size(1)),
          .head_count = u32(heads.head_count),
          .key_head_count = u32(heads.key_head_count),
          .head_size = u32(heads.head_size),
          .bits = u32(heads.bits),
          .slot_words = u32(cache_slot_words(heads))};
}

RowTeams teams_for(int64_t count, int64_t head_size) {
  return {count, head_size, std::bit_ceil(u32(divide_up(head_size, pack_size)))};
}

/// Returns the queries, `[1, rows, heads, head size]`.
View append(const View& projected, const PagedCache& cache, const CachePlaces& places,
            const CachedAttention& options) {
  const Device& device = cache.slots.device();
  const CachedHeads& heads = options.heads;
  const int64_t row_count = projected.shape[0];
  const View queries =
      View::allocate(device, {1, row_count, heads.head_count, heads.head_size}, projected.dtype);
  const RowTeams teams =
      teams_for(row_count * (heads.head_count + 2 * heads.key_head_count), heads.head_size);
  launch_whole(
      device, starting_early(plan(device, kernels::append_to_cache,
                                  {.shape = shape_of(heads, cache, places),
                                   .settings = {.stride = u32(projected.strides[0]),
                                                .has_norms = options.query_norm.defined(),
                                                .has_gates = options.has_gates,
                                                .pair_count = options.frequencies.defined()
                                                                  ? u32(options.frequencies.size(0))
                                                                  : 0,
                                                .epsilon = options.norm_epsilon,
                                                .amplitude = options.amplitude},
                                   .teams = teams,
                                   .projected = projected,
                                   .query_norm = as_f32_vector(options.query_norm),
                                   .key_norm = as_f32_vector(options.key_norm),
                                   .frequencies = as_f32_vector(options.frequencies),
                                   .places = places.places.view(),
                                   .tables = cache.tables.view(),
                                   .cache = cache.slots.view(),
                                   .queries = queries},
                                  teams.group_count())));
  return queries;
}

/// Copying the sequence out costs little beside its attention, and lets the tensor cores do that.
Tensor attend_as_run(const View& queries, const PagedCache& cache, const CachePlaces& places,
                     const LongRun& run, const CachedAttention& options) {
  const Device& device = queries.device;
  const CachedHeads& heads = options.heads;
  const int64_t first =
      options.window > 0 ? std::max<int64_t>(run.past + 1 - options.window, 0) : 0;
  const int64_t length = run.past + run.length - first;
  const View both =
      View::allocate(device, {1, length, 2, heads.key_head_count, heads.head_size}, queries.dtype);
  launch_whole(device,
               plan(device, kernels::gather_from_cache,
                    {shape_of(heads, cache, places), u32(run.first_row), u32(first), u32(length),
                     places.places.view(), cache.tables.view(), cache.slots.view(), both},
                    groups_for_packs(length * 2 * heads.key_head_count, heads.head_size)));
  return attention(Tensor(queries.slice(1, {run.first_row, run.first_row + run.length})),
                   Tensor(both.select(2, 0)), Tensor(both.select(2, 1)),
                   {.causal = true, .window = options.window, .scale = options.scale});
}

Tensor attend_by_row(const View& queries, const PagedCache& cache, const CachePlaces& places,
                     const CachedAttention& options) {
  const Device& device = cache.slots.device();
  const int64_t head_size = options.heads.head_size;
  const int64_t line_count = queries.element_count() / head_size;
  const int64_t splits = places.split_count;
  const View output = View::allocate(device, queries.shape, queries.dtype);
  const View partials =
      splits > 1 ? View::allocate(device, {line_count, splits, head_size + 2}, DType::f32) : View{};
  launch_whole(device, starting_early(plan(device, kernels::attend_in_cache,
                                           {.shape = shape_of(options.heads, cache, places),
                                            .teams = teams_for(group_size, head_size),
                                            .row_count = u32(queries.shape[1]),
                                            .split_count = u32(splits),
                                            .window = u32(options.window),
                                            .scale = options.scale,
                                            .queries = queries,
                                            .places = places.places.view(),
                                            .tables = cache.tables.view(),
                                            .cache = cache.slots.view(),
                                            .output = output,
                                            .partials = partials},
                                           line_count * splits, {options.heads.bits})));
  if (splits > 1) {
    const int64_t count = output.element_count();
    launch_whole(device, starting_early(plan_on_gpu(
                             device, kernels::merge_splits,
                             {u32(count), u32(head_size), u32(splits), partials, output},
                             divide_up(count, group_size))));
  }
  return Tensor(output);
}

Tensor shaped_like(const Tensor& projected, const Tensor& result) {
  Shape shape = projected.shape();
  shape.back() = -1;
  return reshape(result, shape);
}

}  // namespace

int64_t cache_slot_words(const CachedHeads& heads) {
  if (heads.head_size > max_head_size) {
    fail("a KV cache takes heads of up to {}, not {}", max_head_size, heads.head_size);
  }
  const int64_t head_words =
      divide_up(heads.head_size, pack_size) * heads.bits / 4 + (heads.bits == 8 ? 1 : 0);
  return divide_up(2 * heads.key_head_count * head_words, 4) * 4;
}

int64_t cache_split_count(const Device& device, int64_t head_count, int64_t longest) {
  const int64_t room = groups_per_unit * device.info().compute_units / head_count;
  if (device.info().is_host || longest <= split_length || room < least_splits) return 1;
  return std::clamp<int64_t>(std::bit_ceil(u32(divide_up(longest, split_length))), least_splits,
                             std::bit_floor(u32(room)));
}

Tensor cached_attention(const Tensor& projected, const PagedCache& cache, const CachePlaces& places,
                        const CachedAttention& options) {
  const View rows = *try_rows(with_even_rows(projected).view());
  const View queries = append(rows, cache, places, options);
  std::vector<Tensor> parts;
  const int64_t single_count =
      places.long_runs.empty() ? rows.shape[0] : places.long_runs.front().first_row;
  if (single_count > 0) {
    parts.push_back(attend_by_row(queries.slice(1, {0, single_count}), cache, places, options));
  }
  for (const LongRun& run : places.long_runs) {
    parts.push_back(attend_as_run(queries, cache, places, run, options));
  }
  return shaped_like(projected, parts.size() == 1 ? parts.front() : concatenate(parts, 1));
}

Tensor cached_convolution(const Tensor& projected, const Tensor& states, const CachePlaces& places,
                          const Tensor& weight, const Tensor& bias, bool is_gated) {
  const Device& device = states.device();
  const View rows = *try_rows(with_even_rows(projected).view());
  const View y = View::allocate(device, {rows.shape[0], weight.size(0)}, rows.dtype);
  launch_whole(device, starting_early(plan(device, kernels::convolve_in_cache,
                                           {.shape = {.row_count = u32(rows.shape[0]),
                                                      .run_count = u32(places.runs.size(0)),
                                                      .width = u32(weight.size(0)),
                                                      .stride = u32(rows.strides[0]),
                                                      .slot_floats = u32(states.view().strides[0]),
                                                      .tap_count = u32(weight.size(-1)),
                                                      .has_bias = bias.defined(),
                                                      .is_gated = is_gated},
                                            .projected = rows,
                                            .weight = as_f32_vector(weight),
                                            .bias = as_f32_vector(bias),
                                            .sequences = places.places.view().select(0, 1),
                                            .runs = places.runs.view(),
                                            .states = states.view(),
                                            .y = y},
                                           divide_up(y.element_count(), group_size))));
  return shaped_like(projected, Tensor(y));
}

}  // namespace ingot
