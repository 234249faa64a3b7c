// Which experts each row goes to, and where its copies lie once they are sorted by expert.
// targets: spirv wgsl cuda cuda90

import functions;
import overlap;
import rows;

/// The threads that choose for a row. Each keeps one of its choices.
static const uint max_choices = 32;

/// A logit and its expert.
struct Best : ISummary {
  static const uint size = 2;
  static bool precedes(float2 a, float2 b) { return a.x > b.x || (a.x == b.x && a.y < b.y); }
  static float4 merge(float4 a, float4 b) { return precedes(b.xy, a.xy) ? b : a; }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void choose_largest(uniform Rows rows, uniform uint count, uniform uint normalises,
                    uniform Input<f32> logits, uniform Output<i32> experts,
                    uniform Output<f32> weights,
                    uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const Team team = Team(rows, group_index(group), thread);
  const uint first = team.row * team.width;
  float2 last = float2(-lowest_float, -1.0);
  float2 own = 0.0;
  float largest = 0.0;
  float total = 0.0;
  for (uint choice = 0; choice < count; ++choice) {
    // Where nothing is a number, the row still gets an expert that exists.
    float4 best = float4(lowest_float, float(choice), 0.0, 0.0);
    for (uint expert = team.member; expert < team.width; expert += team.size) {
      const float2 candidate = float2(logits.at(first + expert), float(expert));
      if (Best.precedes(last, candidate) && Best.precedes(candidate, best.xy)) best.xy = candidate;
    }
    last = team.reduce<Best>(rows, best).xy;
    if (choice == 0) largest = last.x;
    if (choice == team.member) own = last;
    total += exp(last.x - largest);
  }

  if (normalises == 0) {
    float share = 0.0;
    for (uint expert = team.member; expert < team.width; expert += team.size) {
      share += exp(logits.at(first + expert) - largest);
    }
    total = team.sum(rows, share);
  }
  if (team.width == 0 || team.member >= count) return;
  experts.set_stored(team.row * count + team.member, int(own.y));
  weights.set(team.row * count + team.member, exp(own.x - largest) / total);
}

struct SigmoidRule {
  uint count;
  uint group_count;
  uint chosen_group_count;
  uint has_biases;
  uint normalises;
  float epsilon;
  float scale;
}

float merit_of(Input<f32> logits, Input<f32> biases, uint has_biases, uint first, uint expert) {
  return logistic(logits.at(first + expert)) + (has_biases != 0 ? biases.at(expert) : 0.0);
}

/// Each member of a team first rates one group of experts, by the sum of its two best.
[shader("compute")] [numthreads(group_size, 1, 1)]
void choose_by_sigmoid(uniform Rows rows, uniform SigmoidRule rule, uniform Input<f32> logits,
                       uniform Input<f32> biases, uniform Output<i32> experts,
                       uniform Output<f32> weights,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const Team team = Team(rows, group_index(group), thread);
  const uint first = team.row * team.width;
  const uint group_width = rows.width / rule.group_count;
  float2 leaders = lowest_float;
  const bool rates = rule.group_count > 1 && team.member < rule.group_count && team.width > 0;
  for (uint i = 0; i < (rates ? group_width : 0); ++i) {
    const float merit = merit_of(logits, biases, rule.has_biases, first, team.member * group_width + i);
    leaders = float2(max(leaders.x, merit), max(leaders.y, min(leaders.x, merit)));
  }
  float rating = rates ? leaders.x + leaders.y : lowest_float;
  uint open_groups = 0;
  for (uint choice = 0; choice < rule.chosen_group_count; ++choice) {
    const uint best = uint(team.reduce<Best>(rows, float4(rating, float(team.member), 0.0, 0.0)).y);
    open_groups |= 1u << best;
    if (best == team.member) rating = lowest_float;
  }

  float2 last = float2(-lowest_float, -1.0);
  uint own = 0;
  for (uint choice = 0; choice < rule.count; ++choice) {
    float4 best = float4(lowest_float, float(choice), 0.0, 0.0);
    for (uint expert = team.member; expert < team.width; expert += team.size) {
      if ((open_groups >> (expert / group_width) & 1) == 0) continue;
      const float2 candidate = float2(merit_of(logits, biases, rule.has_biases, first, expert), float(expert));
      if (Best.precedes(last, candidate) && Best.precedes(candidate, best.xy)) best.xy = candidate;
    }
    last = team.reduce<Best>(rows, best).xy;
    if (choice == team.member) own = uint(last.y);
  }

  const bool keeps = team.width > 0 && team.member < rule.count;
  float score = 0.0;
  if (keeps) score = logistic(logits.at(first + own));
  const float total = team.sum(rows, score) + rule.epsilon;
  if (!keeps) return;
  experts.set_stored(team.row * rule.count + team.member, int(own));
  weights.set(team.row * rule.count + team.member, rule.scale * (rule.normalises != 0 ? score / total : score));
}

/// `dense` is [rows, experts]: the value of each choice at its expert, and 0 elsewhere.
[shader("compute")] [numthreads(group_size, 1, 1)]
void scatter_choices(uniform uint row_count, uniform uint expert_count, uniform uint count,
                     uniform Input<i32> experts, uniform Input<f32> values,
                     uniform Output<f32> dense,
                     uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint index = thread_index(group, thread);
  const uint row = index / expert_count;
  if (row >= row_count) return;
  float value = 0.0;
  for (uint choice = row * count; choice < (row + 1) * count; ++choice) {
    if (uint(experts.stored(choice)) == index % expert_count) value += values.at(choice);
  }
  dense.set(index, value);
}

/// For each thread: how many of its choices are of earlier experts, and of the group's own.
groupshared uint2 tallies[group_size];

/// A group takes one expert, and numbers its choices after those of all earlier experts.
[shader("compute")] [numthreads(group_size, 1, 1)]
void sort_choices(uniform uint count, uniform uint expert_count, uniform Input<i32> experts,
                  uniform Output<i32> places, uniform Output<i32> bounds,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const int expert = int(group_index(group));
  if (expert >= int(expert_count)) return;
  uint2 own = 0;
  for (uint i = thread; i < count; i += group_size) {
    own += uint2(experts.stored(i) < expert ? 1 : 0, experts.stored(i) == expert ? 1 : 0);
  }
  tallies[thread] = own;
  GroupMemoryBarrierWithGroupSync();

  uint place = 0;
  for (uint other = 0; other < group_size; ++other) {
    place += tallies[other].x + (other < thread ? tallies[other].y : 0);
  }
  if (thread == 0) bounds.set_stored(expert, int(place));
  if (thread == 0 && expert == 0) bounds.set_stored(expert_count, int(count));
  for (uint i = thread; own.y > 0; i += group_size) {
    if (experts.stored(i) != expert) continue;
    places.set_stored(i, int(place++));
    --own.y;
  }
}
