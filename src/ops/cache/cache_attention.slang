// Attention for the first rows of a pass, each on its own, over a KV cache. A group takes one head of
// one row, and one split of its keys. Its teams take four keys at a time, a thread one pack of
// each. With several splits, each leaves its result, maximum and sum in `partials`, for
// cache_merge.slang.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32 BITS=32|16|8
// variants: ELEMENT=bf16|f16 BITS=16|8

import rows;
import slots;

struct FourScores : ISummary {
  static const uint size = 4;
  static float4 merge(float4 a, float4 b) { return a + b; }
}

groupshared float team_results[pack_size][group_size + 1];

[shader("compute")] [numthreads(group_size, 1, 1)]
void attend_in_cache(uniform CacheShape shape, uniform Rows teams, uniform uint row_count,
                     uniform uint split_count, uniform ScoreRule rule,
                     uniform Input<ELEMENT> queries, uniform Input<f32> sinks,
                     uniform Input<i32> places, uniform Input<i32> tables, uniform Input<i32> cache,
                     uniform Output<ELEMENT> output, uniform Output<f32> partials,
                     uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  // Heads that share their keys are neighbours, and find them in the GPU's cache.
  const uint line_count = row_count * shape.head_count;
  const uint line = group_index(group) % line_count;
  const uint split = group_index(group) / line_count;
  if (split >= split_count) return;
  const uint key_head = line % shape.head_count / (shape.head_count / shape.key_head_count);
  const Place place = Place(places, shape.row_count, shape.table_length, line / shape.head_count);
  const uint team_count = group_size / teams.team_size;
  const uint first_visible = rule.first_visible(place.position);
  const uint split_length =
      divide_up(place.position + 1 - first_visible, split_count * team_count) * team_count;
  const uint begin = first_visible + split * split_length;
  const uint end = min(begin + split_length, place.position + 1);

  const Team team = Team(teams, 0, thread);
  const uint pack = min(team.member, shape.head_packs() - 1);
  const uint4 offsets = team.row + team_count * uint4(0, 1, 2, 3);
  uint4 slots;
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    slots[i] = place.slot_of(tables, min(begin + offsets[i], place.position));
  }
  wait_for_earlier();
  const Pack query = queries.load(line * shape.head_size + team.first_column(),
                                  int(shape.head_size - team.first_column()));

  float4 summary = Exponentials.none();
  Pack result = Pack(0.0);
  for (uint first = begin; first < end; first += 4 * team_count) {
    StoredPack keys[4];
    StoredPack values[4];
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      keys[i] = StoredPack(shape, BITS, cache, slots[i], key_head, pack);
      values[i] = StoredPack(shape, BITS, cache, slots[i], shape.first_value_head + key_head, pack);
      slots[i] = place.slot_of(tables, min(first + 4 * team_count + offsets[i], place.position));
    }
    float4 scores;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      scores[i] = add_dot(0.0, query, keys[i].widen(shape, BITS));
    }
    const bool4 exists = first + offsets < end;
    scores = team.reduce<FourScores>(teams, scores);
    scores = select(exists, rule.scores(scores), float4(lowest_float));

    const float maximum = max(max(max(scores.x, scores.y), max(scores.z, scores.w)), summary.x);
    const float shrink = exp(summary.x - maximum);
    const float4 weights = select(exists, exp(scores - maximum), float4(0.0));
    summary.xy = float2(maximum, summary.y * shrink + dot(weights, float4(1.0)));
    result = result * shrink;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      result = result + values[i].widen(shape, BITS) * weights[i];
    }
  }

  const Rows whole_group = {1, 0, group_size, 0};
  float4 whole = Team(whole_group, 0, thread).reduce<Exponentials>(
      whole_group, float4(summary.x, team.member == 0 ? summary.y : 0.0, 0.0, 0.0));
  if (rule.has_sinks != 0 && split == 0) {
    whole = Exponentials.merge(whole, float4(sinks.at(line % shape.head_count), 1.0, 0.0, 0.0));
  }
  const float factor = exp(summary.x - whole.x) * reciprocal_or_zero(whole.y);
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) team_results[i][thread] = result[i] * factor;
  GroupMemoryBarrierWithGroupSync();

  const uint partial = (line * split_count + split) * (shape.head_size + 2);
  for (uint column = thread; column < shape.head_size; column += group_size) {
    float2 sums = 0.0;
    for (uint other = column / pack_size; other < group_size; other += 2 * team.size) {
      sums += float2(team_results[column % pack_size][other],
                     team_results[column % pack_size][other + team.size]);
    }
    if (split_count == 1) {
      output.set(line * shape.head_size + column, sums.x + sums.y);
    } else {
      partials.set(partial + column, sums.x + sums.y);
    }
  }
  if (split_count > 1 && thread < 2) {
    partials.set(partial + shape.head_size + thread, thread == 0 ? whole.x : whole.y);
  }
}
