// The gradients of a chunk's queries, keys and gates, from what the walks saved; see chunk.cuh.
// With A = D * upstream U^T, and B = -c b D * E U^T below the diagonal:
//
//   for Q = g upstream S^T + A K        for K = d U G'^T - c g b E S^T + A^T Q + (B + B^T) K
//
// A group takes all the heads of one key head. A warp has 16 tokens, and half of the columns.
// includes: scan
// variants: ELEMENT=bf16

#include "ops/scan/chunk.cuh"

namespace {

constexpr uint slab_width = 32;  // The columns of values that are in shared memory at a time.
constexpr uint warp_count = 8;

/// A token's decay scales all that reaches it or a later token from before it. So its gradient sums
/// terms of the tokens from it on, and others of those before it.
enum Term : uint { of_later, of_earlier, of_strength, term_count };

struct Shared {
  Keys queries;
  Keys keys;
  Tile<length, slab_width> upstream, values;
  Tile<slab_width, length> updates, update_gradients;
  Tile<slab_width, key_width> state, state_gradient;
  Square a, b;
  Factors factors;
  float terms[2][term_count][length];  // From each half of the columns.
  float column_terms[warp_count / 2][length];
  float value_terms[warp_count / 2][length];
  float state_terms[warp_count];
};

__device__ uint first_token() { return threadIdx.x / 32 % 4 * 16; }
__device__ uint own_half() { return threadIdx.x / 128; }

/// The sums over the columns of values.
struct Products {
  Sums<key_width / 2> upstream_state, gradient_state, update_gradient;
  Sums<length / 2> a, b;
  float value_term = 0;
  float state_term = 0;

  __device__ void add_slab(const Shared& shared) {
    const auto upstream = shared.upstream.left<true>(first_token());
    const auto gradients = shared.update_gradients.left<false>(first_token());
    const uint key = own_half() * key_width / 2;
    upstream_state.add<false, slab_width>(upstream, shared.state, key);
    gradient_state.add<false, slab_width>(gradients, shared.state, key);
    update_gradient.add<false, slab_width>(shared.updates.left<false>(first_token()),
                                           shared.state_gradient, key);
    a.add<false, slab_width>(upstream, shared.updates, own_half() * length / 2);
    b.add<false, slab_width>(gradients, shared.updates, own_half() * length / 2);

    const uint token = threadIdx.x % length;
    const uint first = threadIdx.x / length * 8;
    const auto values = Vector<bf16, 8>::at(&shared.values.values[token][first]);
#pragma unroll
    for (uint i = 0; i < 8; ++i)
      value_term += values[i] * shared.update_gradients.at(first + i, token);
#pragma unroll
    for (uint row = threadIdx.x / 16; row < slab_width; row += 16) {
      const auto own = Vector<bf16, 8>::at(&shared.state.values[row][threadIdx.x % 16 * 8]);
      const auto other =
          Vector<bf16, 8>::at(&shared.state_gradient.values[row][threadIdx.x % 16 * 8]);
#pragma unroll
      for (uint i = 0; i < 8; ++i) state_term += own[i] * other[i];
    }
  }
};

/// Of each of a lane's two tokens.
using Terms = float[term_count][2];

/// What passes through S, from earlier chunks and to later ones.
__device__ void add_across_chunks(Products& products, const Shared& shared, float correction,
                                  Sums<key_width / 2>& for_query, Sums<key_width / 2>& for_key,
                                  Terms& terms) {
  const Factors& factors = shared.factors;
  for_query.for_each([&](float& sum, Spot at) {
    const uint token = first_token() + at.row();
    const uint column = own_half() * key_width / 2 + at.column();
    const float key = shared.keys.at(token, column);
    const float read = factors.from_start[token] * products.upstream_state[at];
    const float predicted = -correction * factors.from_start[token] * products.gradient_state[at];
    const float written = factors.to_end[token] * products.update_gradient[at];
    sum += read;
    for_key[at] += factors.strengths[token] * predicted + written;
    terms[of_later][at.half()] +=
        shared.queries.at(token, column) * read + factors.strengths[token] * predicted * key;
    terms[of_earlier][at.half()] += written * key;
    terms[of_strength][at.half()] += predicted * key;
  });
}

/// Leaves A and B in shared memory.
__device__ void add_within_chunk(Products& products, Shared& shared, float correction,
                                 Terms& terms) {
  const uint first_other = own_half() * length / 2;
  Sums<length / 2> scores, overlaps;
  scores.add<true, key_width>(shared.queries.left<true>(first_token()), shared.keys, first_other);
  overlaps.add<true, key_width>(shared.keys.left<true>(first_token()), shared.keys, first_other);
  scores.for_each([&](float& term, Spot at) {
    const uint token = first_token() + at.row();
    const uint other = first_other + at.column();
    const float decay = decay_between(shared.factors, token, other);
    const float unweighted = other < token ? -correction * decay * products.b[at] : 0;
    products.a[at] *= decay;
    products.b[at] = shared.factors.strengths[token] * unweighted;
    term = other < token ? products.a[at] * term + products.b[at] * overlaps[at] : 0;
    terms[of_later][at.half()] += term;
    terms[of_strength][at.half()] += unweighted * overlaps[at];
  });
  scores.for_each([&](float term, Spot at) {
    if (at.half() != 0) return;
    term += scores[{at.block, at.index + 2}];
#pragma unroll
    for (uint step = 4; step < 32; step *= 2) term += __shfl_xor_sync(whole_warp, term, step);
    if (lane() < 4) shared.column_terms[first_token() / 16][first_other + at.column()] = term;
  });
  products.a.store(&shared.a.values[first_token()][first_other], Square::stride);
  products.b.store(&shared.b.values[first_token()][first_other], Square::stride);
}

__device__ void publish(const Products& products, const Terms& terms, Shared& shared) {
#pragma unroll
  for (uint i = 0; i < 2 * term_count; ++i) {
    const float sum = sum_over_row(terms[i / 2][i % 2]);
    if (lane() % 4 == 0)
      shared.terms[own_half()][i / 2][first_token() + i % 2 * 8 + lane() / 4] = sum;
  }
  shared.value_terms[threadIdx.x / length][threadIdx.x % length] = products.value_term;
  const float state_term = sum_over_warp(products.state_term);
  if (lane() == 0) shared.state_terms[threadIdx.x / 32] = state_term;
}

/// For a whole group. Four lanes share a token.
__device__ void store_gates(const Chunk& chunk, const Shared& shared, f32* for_gates) {
  const Factors& factors = shared.factors;
  const uint token = threadIdx.x / 4;
  const uint part = lane() % 4;
  float for_decay =
      factors.from_start[length - 1] * (shared.state_terms[part] + shared.state_terms[part + 4]);
  for (uint other = part; other < length; other += 4) {
    const Term term = other < token ? of_earlier : of_later;
    for_decay += shared.terms[0][term][other] + shared.terms[1][term][other];
    if (term == of_earlier) continue;
    for (const auto& columns : shared.column_terms) for_decay -= columns[other];
  }
  for_decay = sum_over_row(for_decay);
  const float for_strength = sum_over_row(shared.value_terms[part][token] +
                                          (part < 2 ? shared.terms[part][of_strength][token] : 0));
  if (part != 0 || token >= chunk.token_count()) return;
  const bool starts = factors.examples[token] != (token > 0 ? factors.examples[token - 1] : 0);
  for_gates[chunk.gates_of(token)] = starts ? 0 : for_decay;
  for_gates[chunk.gates_of(token) + 1] = for_strength;
}

}  // namespace

extern "C" __global__ __launch_bounds__(256) void find_chunk_gradients(
    DeltaHeads heads, uint time, uint line_count, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<ELEMENT> value, Input<ELEMENT> upstream, Input<f32> all_factors, Input<ELEMENT> states,
    Input<ELEMENT> rows, Output<ELEMENT> query_gradient, Output<ELEMENT> key_gradient,
    Output<f32> gate_gradients) {
  auto& shared = shared_as<Shared, gradient_shared_bytes>();
  const uint sharing_count = heads.head_count / heads.key_head_count;
  Chunk chunk{heads, time};
  const uint first_line = chunk.line = group_index() / chunk.chunk_count() * sharing_count;
  chunk.index = group_index() % chunk.chunk_count();
  if (first_line >= line_count) return;
  const size_t first_key = chunk.first_key();
  chunk.start(shared.queries, query.data);
  chunk.start(shared.keys, key.data);

  const uint own_key = own_half() * key_width / 2;
  Sums<key_width / 2> for_query, for_key;
  for (; chunk.line < first_line + sharing_count; ++chunk.line) {
    Products products;
    for (uint column = 0; column < heads.value_size; column += slab_width) {
      __syncthreads();
      if (column == 0) chunk.start(shared.factors, all_factors.data);
      chunk.start(shared.upstream, upstream.data, column);
      chunk.start(shared.values, value.data, column);
      shared.updates.start(rows.data + chunk.saved_row(false, column) * length);
      shared.update_gradients.start(rows.data + chunk.saved_row(true, column) * length);
      shared.state.start(states.data + chunk.saved_row(false, column) * key_width);
      shared.state_gradient.start(states.data + chunk.saved_row(true, column) * key_width);
      finish_copies();
      products.add_slab(shared);
    }
    Terms terms = {};
    add_across_chunks(products, shared, heads.correction, for_query, for_key, terms);
    add_within_chunk(products, shared, heads.correction, terms);
    publish(products, terms, shared);
    __syncthreads();
    for_query.add<false, length>(shared.a.left<true>(first_token()), shared.keys, own_key);
    for_key.add<false, length>(shared.a.left<false>(first_token()), shared.queries, own_key);
    for_key.add<false, length>(shared.b.left<true>(first_token()), shared.keys, own_key);
    for_key.add<false, length>(shared.b.left<false>(first_token()), shared.keys, own_key);
    store_gates(chunk, shared, gate_gradients.data);
  }

  if (first_token() >= chunk.token_count() || own_key >= heads.key_size) return;
  const size_t first = first_key + size_t{first_token()} * chunk.key_stride() + own_key;
  const uint row_count = chunk.token_count() - first_token();
  for_query.store(query_gradient.data + first, chunk.key_stride(), row_count,
                  heads.key_size - own_key);
  for_key.store(key_gradient.data + first, chunk.key_stride(), row_count, heads.key_size - own_key);
}
