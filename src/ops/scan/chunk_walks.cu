// T and P for each chunk on its own, and the walks through a sequence's chunks; see chunk.cuh. In a
// walk a warp keeps 16 columns of S or G in its registers, as rows, so its results are transposed.
// includes: scan
// variants: ELEMENT=bf16

#include "ops/scan/chunk.cuh"

namespace {

struct Preparation {
  Keys queries;
  Keys keys;
  Factors factors;
  float own_log_decays[length];
  uint starts[length];
  alignas(16) float lower[length][length + 4];
};

/// For a whole group. A token that starts an example has no decay, as nothing reaches it.
__device__ void find_factors(const Chunk& chunk, const f32* gates, const i32* examples,
                             Preparation& shared) {
  Factors& factors = shared.factors;
  const uint token = threadIdx.x;
  if (token < length) {
    const bool exists = token < chunk.token_count();
    const bool starts =
        exists && (chunk.index + token == 0 ||
                   (examples != nullptr && examples[chunk.first_row() + token] == 0));
    shared.starts[token] = starts;
    shared.own_log_decays[token] = exists && !starts ? gates[chunk.gates_of(token)] : 0;
    factors.strengths[token] = exists ? gates[chunk.gates_of(token) + 1] : 0;
  }
  __syncthreads();
  if (token < length) {
    float log_decay = 0;
    uint count = 0;
    for (uint i = 0; i <= token; ++i) {
      log_decay += shared.own_log_decays[i];
      count += shared.starts[i];
    }
    factors.log_decays[token] = log_decay;
    factors.examples[token] = count;
    factors.from_start[token] = count == 0 ? __expf(log_decay) : 0;
  }
  __syncthreads();
  if (token < length) factors.to_end[token] = decay_between(factors, length - 1, token);
}

/// A thread's column of the inverse of 1 plus what lies below the diagonal.
__device__ void invert(const Preparation& shared, bf16* inverse) {
  float column[length];
#pragma unroll
  for (uint row = 0; row < length; ++row) {
    float sums[2] = {row == threadIdx.x ? 1.0F : 0.0F, 0};
#pragma unroll
    for (uint i = 0; i < row; ++i) sums[i % 2] -= shared.lower[row][i] * column[i];
    column[row] = sums[0] + sums[1];
    narrow(inverse[row * length + threadIdx.x], column[row]);
  }
}

struct Walk {
  Keys queries;
  Keys keys;
  Tile<length, strip_width> values;
  Square inverse;
  Square scores;
  Factors factors;
};

/// A warp's columns of values.
struct Strip {
  __device__ Strip(DeltaHeads heads, uint time) : chunk{heads, time} {
    chunk.line = group_index() / chunk.strip_count();
    first_column = group_index() % chunk.strip_count() * strip_width;
  }

  __device__ static uint own_column() { return threadIdx.x / 32 * 16; }

  __device__ void fetch(Walk& shared, const bf16* query, const bf16* key, const bf16* values,
                        const bf16* squares, const f32* factors) const {
    __syncthreads();
    chunk.start(shared.keys, key);
    chunk.start(shared.values, values, first_column);
    chunk.start(shared.factors, factors);
    shared.inverse.start(squares + chunk.square(0));
    if (query != nullptr) {
      chunk.start(shared.queries, query);
      shared.scores.start(squares + chunk.square(1));
    }
    finish_copies();
  }

  template <uint Width>
  __device__ void save(const Sums<Width>& sums, bool is_back, bf16* all) const {
    sums.store(all + chunk.saved_row(is_back, first_column + own_column()) * Width);
  }

  /// As values are laid out, by way of the warp's columns of their tile.
  __device__ void store(Sums<length>& sums, Walk& shared, bf16* all) const {
    sums.for_each([&](float sum, Spot at) {
      narrow(shared.values.values[at.column()][own_column() + at.row()], sum);
    });
    __syncwarp();
    const uint column = own_column() + lane() % 2 * 8;
    if (first_column + column >= chunk.heads.value_size) return;
    for (uint token = lane() / 2; token < chunk.token_count(); token += 16) {
      Vector<bf16, 8>::at(&shared.values.values[token][column])
          .put(all + chunk.first_value() + size_t{token} * chunk.value_stride() + first_column +
               column);
    }
  }

  Chunk chunk;
  uint first_column;
};

}  // namespace

extern "C" __global__ __launch_bounds__(128) void prepare_chunks(
    DeltaHeads heads, uint time, uint line_count, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<f32> gates, Input<i32> examples, Output<ELEMENT> squares, Output<f32> all_factors) {
  auto& shared = shared_as<Preparation, walk_shared_bytes>();
  Chunk chunk{heads, time};
  chunk.line = group_index() / chunk.chunk_count();
  chunk.index = group_index() % chunk.chunk_count();
  if (chunk.line >= line_count) return;
  chunk.start(shared.queries, query.data);
  chunk.start(shared.keys, key.data);
  find_factors(chunk, gates.data, examples.data, shared);
  finish_copies();
  const Factors& factors = shared.factors;
  constexpr uint word_count = sizeof(Factors) / sizeof(uint);
  for (uint i = threadIdx.x; i < word_count; i += blockDim.x) {
    reinterpret_cast<uint*>(all_factors.data)[chunk.number() * word_count + i] =
        reinterpret_cast<const uint*>(&factors)[i];
  }

  const uint first = threadIdx.x / 32 * 16;
  Sums<length> scores, overlaps;
  scores.add<true, key_width>(shared.queries.left<true>(first), shared.keys);
  overlaps.add<true, key_width>(shared.keys.left<true>(first), shared.keys);
  scores.for_each([&](float& score, Spot at) {
    const uint token = first + at.row();
    const float decay = decay_between(factors, token, at.column());
    score *= decay;
    shared.lower[token][at.column()] =
        heads.correction * factors.strengths[token] * decay * overlaps[at];
  });
  scores.store(squares.data + chunk.square(1) + first * length);
  __syncthreads();
  if (threadIdx.x < length) invert(shared, squares.data + chunk.square(0));
}

/// Writes the output. Without a query it saves S before each chunk instead, and U.
extern "C" __global__ __launch_bounds__(128) void walk_chunks(
    DeltaHeads heads, uint time, uint line_count, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<ELEMENT> value, Input<ELEMENT> squares, Input<f32> all_factors, Output<ELEMENT> output,
    Output<ELEMENT> states, Output<ELEMENT> rows) {
  auto& shared = shared_as<Walk, walk_shared_bytes>();
  const Factors& factors = shared.factors;
  Strip strip(heads, time);
  if (strip.chunk.line >= line_count) return;
  Sums<key_width> state;
  for (Chunk& chunk = strip.chunk; chunk.index < chunk.chunk_count(); ++chunk.index) {
    strip.fetch(shared, query.data, key.data, value.data, squares.data, all_factors.data);
    Sums<length> missed, updates;
    missed.add<true, key_width>(state.left(), shared.keys);
    missed.for_each([&](float& sum, Spot at) {
      const uint token = at.column();
      sum = factors.strengths[token] * (shared.values.at(token, Strip::own_column() + at.row()) -
                                        heads.correction * factors.from_start[token] * sum);
    });
    updates.add<true, length>(missed.left(), shared.inverse);

    if (query.data == nullptr) {
      strip.save(state, false, states.data);
      strip.save(updates, false, rows.data);
    } else {
      Sums<length> results;
      results.add<true, key_width>(state.left(), shared.queries);
      results.for_each([&](float& sum, Spot at) { sum *= factors.from_start[at.column()]; });
      results.add<true, length>(updates.left(), shared.scores);
      strip.store(results, shared, output.data);
    }
    state.for_each([&](float& sum, Spot) { sum *= factors.from_start[length - 1]; });
    state.add<false, length>(updates.left([&](uint token) { return factors.to_end[token]; }),
                             shared.keys);
  }
}

/// Saves G after each chunk, and E, and writes the gradient of the values.
extern "C" __global__ __launch_bounds__(128) void walk_chunks_back(
    DeltaHeads heads, uint time, uint line_count, Input<ELEMENT> query, Input<ELEMENT> key,
    Input<ELEMENT> upstream, Input<ELEMENT> squares, Input<f32> all_factors,
    Output<ELEMENT> for_value, Output<ELEMENT> states, Output<ELEMENT> rows) {
  auto& shared = shared_as<Walk, walk_shared_bytes>();
  const Factors& factors = shared.factors;
  Strip strip(heads, time);
  if (strip.chunk.line >= line_count) return;
  Sums<key_width> state;
  Chunk& chunk = strip.chunk;
  for (chunk.index = chunk.chunk_count(); chunk.index-- > 0;) {
    strip.fetch(shared, query.data, key.data, upstream.data, squares.data, all_factors.data);
    strip.save(state, true, states.data);
    Sums<length> given, direct, whole;
    given.for_each([&](float& sum, Spot at) {
      sum = shared.values.at(at.column(), Strip::own_column() + at.row());
    });
    direct.add<true, key_width>(state.left(), shared.keys);
    direct.for_each([&](float& sum, Spot at) { sum *= factors.to_end[at.column()]; });
    direct.add<false, length>(given.left(), shared.scores);
    whole.add<false, length>(direct.left(), shared.inverse);
    strip.save(whole, true, rows.data);
    whole.for_each([&](float& sum, Spot at) { sum *= factors.strengths[at.column()]; });
    strip.store(whole, shared, for_value.data);

    state.for_each([&](float& sum, Spot) { sum *= factors.from_start[length - 1]; });
    state.add<false, length>(given.left([&](uint token) { return factors.from_start[token]; }),
                             shared.queries);
    state.add<false, length>(
        whole.left([&](uint token) { return -heads.correction * factors.from_start[token]; }),
        shared.keys);
  }
}
