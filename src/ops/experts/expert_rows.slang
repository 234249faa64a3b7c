// Rows on their way to their experts, and back. A thread takes one pack.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import overlap;
import rows;

/// Of the sorted rows, a launch has bound `bound_count` from `first_bound`.
struct Traffic {
  uint row_count;
  uint choice_count;  ///< For each row.
  uint width;
  uint first_choice;
  uint first_bound;
  uint bound_count;
  uint has_places;
  uint has_weights;
  uint accumulates;

  /// Among the bound rows, or beyond them.
  uint place_of(Input<i32> places, uint choice) {
    return (has_places != 0 ? uint(places.stored(choice)) : first_choice + choice) - first_bound;
  }
  float weight_of(Input<f32> weights, uint choice) {
    return has_weights != 0 ? weights.at(choice) : 1.0;
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void spread_to_experts(uniform Traffic traffic, uniform Input<i32> places,
                       uniform Input<f32> weights, uniform Input<ELEMENT> x,
                       uniform Output<ELEMENT> sorted,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const uint pack_count = divide_up(traffic.width, pack_size);
  const uint row = thread_index(group, thread) / pack_count;
  const uint column = thread_index(group, thread) % pack_count * pack_size;
  if (row >= traffic.row_count) return;
  const int remaining = int(traffic.width - column);
  const Pack values = x.load(row * traffic.width + column, remaining);
  for (uint i = row * traffic.choice_count; i < (row + 1) * traffic.choice_count; ++i) {
    const uint place = traffic.place_of(places, i);
    if (place >= traffic.bound_count) continue;
    sorted.store(place * traffic.width + column, remaining, values * traffic.weight_of(weights, i));
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void collect_from_experts(uniform Traffic traffic, uniform Input<i32> places,
                          uniform Input<f32> weights, uniform Input<ELEMENT> sorted,
                          uniform Output<ELEMENT> y,
                          uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  wait_for_earlier();
  const uint pack_count = divide_up(traffic.width, pack_size);
  const uint row = thread_index(group, thread) / pack_count;
  const uint column = thread_index(group, thread) % pack_count * pack_size;
  if (row >= traffic.row_count) return;
  const int remaining = int(traffic.width - column);
  Pack sum = y.load(row * traffic.width + column, traffic.accumulates != 0 ? remaining : 0);
  for (uint i = row * traffic.choice_count; i < (row + 1) * traffic.choice_count; ++i) {
    const uint place = traffic.place_of(places, i);
    if (place >= traffic.bound_count) continue;
    sum = sum +
          sorted.load(place * traffic.width + column, remaining) * traffic.weight_of(weights, i);
  }
  y.store(row * traffic.width + column, remaining, sum);
}

/// The gradient of each choice's weight: the dot product of its result with its row of `dy`. A team
/// takes a choice.
[shader("compute")] [numthreads(group_size, 1, 1)]
void weigh_choices_backward(uniform Traffic traffic, uniform Rows rows, uniform Input<i32> places,
                            uniform Input<ELEMENT> sorted, uniform Input<ELEMENT> dy,
                            uniform Output<f32> gradients,
                            uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group_index(group), thread);
  const uint place = traffic.place_of(places, min(team.row, rows.count - 1));
  const uint width = place < traffic.bound_count ? team.width : 0;
  float total = 0.0;
  for (uint column = team.first_column(); column < width; column += team.column_step()) {
    const int remaining = team.remaining(column);
    total += (sorted.load(place * width + column, remaining) *
              dy.load(team.row / traffic.choice_count * width + column, remaining)).total();
  }
  total = team.sum(rows, total);
  if (team.is_leader && place < traffic.bound_count) gradients.set(team.row, total);
}
