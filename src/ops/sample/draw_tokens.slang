// Draws a token for each row, without sorting. A group takes a row.
//
// A token's depth is how far its scaled logit lies below the largest, as a 22-bit integer. Each
// filter lowers the greatest depth that is kept, which it finds with two histograms of 11 bits.
// Their sums are integers, and so repeat. The tokens that are left then race, as in sample_cpu.cpp.

import draws;
import random;
import rows;

static const uint bin_bits = 11;
static const uint bin_count = 1 << bin_bits;
static const uint bins_per_thread = bin_count / group_size;
static const float depth_unit = 1 << 17;
static const uint deepest = bin_count * bin_count - 1;

groupshared Atomic<uint> bins[bin_count];
groupshared uint thread_totals[group_size];
groupshared uint2 crossing;

/// The larger score, and its token.
struct Winner : ISummary {
  static const uint size = 2;
  static float4 merge(float4 a, float4 b) { return a.x > b.x || a.x == b.x && a.y < b.y ? a : b; }
}

struct Scale {
  float largest;
  float sharpness;

  float4 drop(float4 logits) { return min(largest - logits, 1e6) * sharpness; }

  uint4 depth(float4 logits) {
    const uint4 depths = uint4(min(drop(logits), 32.0) * depth_unit);
    return select(logits > lowest_float, depths, uint4(deepest + 1));
  }
}

/// Exponentially distributed. The series is exact where a shader's logarithm is not.
float4 waiting_time(uint4 bits) {
  const float4 share = min((float4(bits) + 0.5) * 2.32830644e-10, 0.99999994);
  return select(share < 0.01, share * (1.0 + share * (0.5 + share / 3.0)), -log(1.0 - share));
}

/// The first bin at which the histogram's running sum reaches `target`, and the sum before it.
uint2 find_crossing(uint thread, uint target) {
  uint own = 0;
  for (uint i = 0; i < bins_per_thread; ++i) own += bins[thread * bins_per_thread + i].load();
  thread_totals[thread] = own;
  if (thread == 0) crossing = uint2(bin_count - 1, 0);
  GroupMemoryBarrierWithGroupSync();
  uint before = 0;
  for (uint other = 0; other < thread && own > 0; ++other) before += thread_totals[other];
  for (uint i = 0; i < bins_per_thread && own > 0; ++i) {
    const uint after = before + bins[thread * bins_per_thread + i].load();
    if (before < target && target <= after) crossing = uint2(thread * bins_per_thread + i, before);
    before = after;
  }
  GroupMemoryBarrierWithGroupSync();
  return crossing;
}

/// Runs its body for the four `logits` from each `id` of the chunks that reach up to `limit`.
#define FOR_EACH_QUAD(body)                                                                  \
  for (uint chunk = thread; chunk < vocabulary.chunk_count; chunk += group_size) {           \
    if (scale.depth(maxima.at(first_chunk + chunk)).x > limit) continue;                     \
    for (uint id = chunk * chunk_length; id < (chunk + 1) * chunk_length; id += 4) {         \
      const float4 logits = asfloat(adjusted.words(first_chunk * chunk_length + id));        \
      const uint4 depths = scale.depth(logits);                                              \
      body                                                                                   \
    }                                                                                        \
  }

[shader("compute")] [numthreads(group_size, 1, 1)]
void draw_tokens(uniform Vocabulary vocabulary, uniform Input<i32> draws,
                 uniform Input<f32> adjusted, uniform Input<f32> maxima, uniform Output<i32> counts,
                 uniform Output<i32> tokens,
                 uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Draw draw = Draw(draws, group.x);
  if (!draw.is_wanted) return;
  const Rows whole_group = {1, 0, group_size, 0};
  const Team team = Team(whole_group, 0, thread);
  const uint first_chunk = group.x * vocabulary.chunk_count;
  float largest = lowest_float;
  for (uint chunk = thread; chunk < vocabulary.chunk_count; chunk += group_size) {
    largest = max(largest, maxima.at(first_chunk + chunk));
  }
  const Scale scale = {team.maximum(whole_group, largest), 1.0 / max(draw.temperature, 1e-30)};

  uint limit = deepest;
  for (uint filter = 0; filter < 2 && draw.temperature > 0.0; ++filter) {
    const bool by_weight = filter == 1;
    if (by_weight ? draw.top_p >= 1.0 : draw.top_k == 0) continue;
    uint target = draw.top_k;
    float weight_unit = 0.0;
    if (by_weight) {
      float4 weights = 0.0;
      FOR_EACH_QUAD(weights += select(depths <= limit, exp(-scale.drop(logits)), float4(0.0));)
      weight_unit = 2147483648.0 / team.sum(whole_group, dot(weights, float4(1.0)));
      target = max(uint(draw.top_p * 2147483648.0), 1);
    }
    uint lowest = 0;
    for (int shift = bin_bits; shift >= 0; shift -= bin_bits) {
      for (uint i = thread; i < bin_count; i += group_size) bins[i].store(0);
      GroupMemoryBarrierWithGroupSync();
      FOR_EACH_QUAD(
        const uint4 amounts =
            by_weight ? uint4(exp(-scale.drop(logits)) * weight_unit + 0.5) : uint4(1);
        [ForceUnroll] for (uint i = 0; i < 4; ++i) {
          if (depths[i] >= lowest && depths[i] <= limit) {
            bins[(depths[i] - lowest) >> shift].add(amounts[i]);
          }
        })
      GroupMemoryBarrierWithGroupSync();
      const uint2 found = find_crossing(thread, target);
      lowest += found.x << shift;
      limit = min(limit, lowest + (1u << shift) - 1);
      target -= found.y;
    }
  }
  if (draw.min_p > 0.0) limit = min(limit, uint(clamp(-log(draw.min_p), 0.0, 32.0) * depth_unit));

  const RandomBits random = {draw.seed, draw.number, 0};
  float4 winner = float4(lowest_float, -1.0, 0.0, 0.0);
  FOR_EACH_QUAD(
    if (all(depths > limit)) continue;
    float4 scores = -scale.drop(logits);
    if (draw.temperature > 0.0) scores -= log(waiting_time(random.at(id / 4, 0)));
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      if (depths[i] <= limit) winner = Winner.merge(winner, float4(scores[i], id + i, 0.0, 0.0));
    })
  winner = team.reduce<Winner>(whole_group, winner);
  if (thread != 0) return;
  const int token = scale.largest < not_finite ? int(winner.y) : -1;
  tokens.set_stored(group.x, token);
  if (draw.is_penalised && token >= 0) {
    const uint index = draw.sequence * vocabulary.size + token;
    counts.set_stored(index, counts.stored(index) + 2);
  }
}

/// An id below 0 stands for the token that row -1 - id drew in the step before.
[shader("compute")] [numthreads(group_size, 1, 1)]
void feed_tokens(uniform uint count, uniform Input<i32> ids, uniform Input<i32> tokens,
                 uniform Output<i32> fed, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint row = thread_index(group, thread);
  if (row >= count) return;
  const int id = ids.stored(row);
  fed.set_stored(row, id >= 0 ? id : tokens.stored(-1 - id));
}
