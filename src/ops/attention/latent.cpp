#include "ops/attention/latent.h"

#include <bit>

#include "ops/project/project.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Up to this many, `matmul` takes each row on its own.
constexpr int64_t max_separate_rows = 4;

Tensor as_floats(const Tensor& weights, DType dtype) {
  return is_quantized(weights.dtype()) ? unpack(weights, dtype) : weights;
}

/// `[batch, time, heads or 1, inputs]` times each head's `[inputs, outputs]`.
Tensor by_head(const Tensor& x, const Tensor& weights) {
  const Tensor rows = transpose(reshape(x, {-1, x.size(2), x.size(3)}), 0, 1);
  return reshape(transpose(matmul(rows, weights), 0, 1),
                 {x.size(0), x.size(1), -1, weights.size(2)});
}

/// The same for `[1, rows, heads, inputs]` and `[heads, outputs, inputs]`, with no gradient.
Tensor project_heads(const Tensor& x, const Tensor& weights) {
  if (!is_invariant(x.device())) return by_head(x, transpose(as_floats(weights, x.dtype())));
  const Tensor exact = transpose(cast(weights, DType::f32));
  const Tensor y =
      in_pieces(reshape(x, {x.size(1), -1}), max_separate_rows, [&](const Tensor& rows, int64_t) {
        const Tensor heads = reshape(cast(rows, DType::f32), {1, -1, x.size(2), x.size(3)});
        return reshape(by_head(heads, exact), {rows.size(0), -1});
      });
  return reshape(cast(y, x.dtype()), {1, x.size(1), x.size(2), -1});
}

Tensor padded(const Tensor& heads, int64_t size) {
  Shape rest = heads.shape();
  rest.back() = size - rest.back();
  if (rest.back() == 0) return heads;
  return concatenate({heads, zeros(heads.device(), rest, heads.dtype())}, 3);
}

Tensor join_heads(const Tensor& heads) {
  return reshape(heads, {heads.size(0), heads.size(1), -1});
}

}  // namespace

AttentionHeads LatentHeads::expanded() const {
  const int64_t rank = key_weights.size(1);
  const Tensor rows = reshape(latents, {latents.size(0), latents.size(1), 1, -1});
  const Tensor latent = slice(rows, 3, 0, rank);
  const Tensor plain = by_head(latent, as_floats(key_weights, latents.dtype()));
  Shape turned_shape = plain.shape();
  turned_shape.back() = turned_queries.size(3);
  const Tensor turned = broadcast_to(slice(rows, 3, rank, rows.size(3)), turned_shape);
  return {concatenate({plain_queries, turned_queries}, 3), concatenate({plain, turned}, 3),
          by_head(latent, transpose(as_floats(value_weights, latents.dtype())))};
}

Tensor latent_attention(const LatentHeads& heads, const AttentionOptions& options) {
  const auto [query, key, value] = heads.expanded();
  // Flash attention takes one size for all three, and matrix units only a power of two.
  int64_t size = std::max(key.size(3), value.size(3));
  if (key.dtype() != DType::f32 && !key.device().info().is_host)
    size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  const Tensor result =
      attention(padded(query, size), padded(key, size), padded(value, size), options);
  return join_heads(slice(result, 3, 0, value.size(3)));
}

// A few rows take their queries through the keys' weights, and attend to the latents themselves. A
// long run repays expanding its sequence, whose heads are much shorter than a latent.
Tensor cached_latent_attention(const LatentHeads& heads, float scale, const PagedCache& cache,
                               const CachePlaces& places, CacheElement element) {
  const DType dtype = heads.latents.dtype();
  const CachedHeads stored{heads.plain_queries.size(2), 1, heads.latents.size(2), element, false};
  const Tensor absorbed = project_heads(heads.plain_queries, heads.key_weights);
  const Tensor queries = join_heads(concatenate({absorbed, heads.turned_queries}, 3));
  const Tensor mixed = cached_attention_of_short_runs(
      concatenate({queries, heads.latents}, 2), cache, places,
      {.heads = stored, .scale = scale, .projected = ProjectedHeads::keys});

  std::vector<Tensor> parts;
  if (mixed.defined()) {
    const Tensor rows = reshape(mixed, {1, -1, stored.head_count, stored.head_size});
    parts.push_back(
        join_heads(project_heads(slice(rows, 3, 0, absorbed.size(3)), heads.value_weights)));
  }
  for (const LongRun& run : places.long_runs) {
    LatentHeads own = heads;
    for (Tensor* rows : {&own.plain_queries, &own.turned_queries})
      *rows = slice(*rows, 1, run.first_row, run.first_row + run.length);
    own.latents = join_heads(gather_sequence(cache, places, stored, run, 0, dtype));
    parts.push_back(latent_attention(own, {.causal = true, .scale = scale}));
  }
  return parts.size() == 1 ? parts.front() : concatenate(parts, 1);
}

}  // namespace ingot
