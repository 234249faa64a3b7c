#include "ops/cache/cache.h"

#include "core/error.h"
#include "kernels/cache_convolution.h"
#include "kernels/cache_rows.h"
#include "ops/cache/paged_attention.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// A group has at least two teams, each with a thread for every pack of a head.
constexpr int64_t max_head_size = group_size / 2 * pack_size;

// With this many teams for each compute unit, a team can take several heads, which share the sines.
constexpr int64_t teams_per_unit = 32;
constexpr int64_t most_heads_per_team = 8;

/// Returns the queries, `[1, rows, heads, head size]`.
View append(const View& projected, const PagedCache& cache, const CachePlaces& places,
            const CachedAttention& options) {
  const Device& device = cache.slots.device();
  const CachedHeads& heads = options.heads;
  const int64_t row_count = projected.shape[0];
  const View queries =
      View::allocate(device, {1, row_count, heads.head_count, heads.head_size}, projected.dtype);
  const auto total_with = [&](bool has_values) {
    const int64_t kinds = options.projected == ProjectedHeads::none ? 0 : has_values ? 2 : 1;
    return heads.head_count + kinds * heads.key_head_count;
  };
  const int64_t all_heads = total_with(heads.has_values);
  const int64_t projected_heads = total_with(options.projected == ProjectedHeads::keys_and_values);
  const int64_t heads_per_team =
      std::clamp<int64_t>(row_count * all_heads / (teams_per_unit * device.info().compute_units), 1,
                          most_heads_per_team);
  const RowTeams teams =
      teams_for_heads(row_count * divide_up(all_heads, heads_per_team), heads.head_size);
  launch_whole(
      device,
      starting_early(plan(
          device, kernels::append_to_cache,
          {.shape = shape_of(heads, cache, places),
           .settings = {.stride = u32(projected.strides[0]),
                        .normed_total = options.query_norm.defined()
                                            ? u32(total_with(options.norms_values))
                                            : 0,
                        .has_gates = options.has_gates,
                        .pair_count =
                            options.frequencies.defined() ? u32(options.frequencies.size(0)) : 0,
                        .epsilon = options.norm_epsilon,
                        .amplitude = options.amplitude,
                        .heads_per_team = u32(heads_per_team),
                        .head_total = u32(all_heads),
                        .projected_total = u32(projected_heads),
                        .growth = options.growth.rate,
                        .growth_period = u32(options.growth.period)},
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
  const int64_t size = heads.has_values ? heads.head_size : divide_up(heads.head_size, 2);
  const int64_t head_words =
      divide_up(size, pack_size) * heads.element.bits / 4 + (heads.element.bits == 8 ? 1 : 0);
  return divide_up(2 * heads.key_head_count * head_words, 4) * 4;
}

Tensor cached_attention(const Tensor& projected, const PagedCache& cache, const CachePlaces& places,
                        const CachedAttention& options) {
  const View rows = *try_rows(with_even_rows(projected).view());
  const View queries = append(rows, cache, places, options);
  return shaped_like(projected, attend_in_pages(queries, cache, places, options));
}

Tensor cached_attention_of_short_runs(const Tensor& projected, const PagedCache& cache,
                                      const CachePlaces& places, const CachedAttention& options) {
  const View queries = append(*try_rows(with_even_rows(projected).view()), cache, places, options);
  const int64_t count = places.long_runs.empty() ? queries.shape[1] : places.long_runs[0].first_row;
  if (count == 0) return {};
  CachePlaces short_runs = places;
  short_runs.long_runs = {};
  return reshape(attend_in_pages(queries.slice(1, {0, count}), cache, short_runs, options),
                 {1, count, -1});
}

Tensor gather_sequence(const PagedCache& cache, const CachePlaces& places, const CachedHeads& heads,
                       const LongRun& run, int64_t first, DType dtype) {
  const Device& device = cache.slots.device();
  const int64_t length = run.past + run.length - first;
  const View gathered = View::allocate(
      device, {1, length, heads.has_values ? 2 : 1, heads.key_head_count, heads.head_size}, dtype);
  launch_whole(device,
               plan(device, kernels::gather_from_cache,
                    {shape_of(heads, cache, places), u32(run.first_row), u32(first), u32(length),
                     places.places.view(), cache.tables.view(), cache.slots.view(), gathered},
                    groups_for_packs(gathered.element_count() / heads.head_size, heads.head_size)));
  return Tensor(gathered);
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
