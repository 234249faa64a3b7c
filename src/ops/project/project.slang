// A matrix of floats times a few f32 rows, for decoding: with an RMS norm before it, and a bias,
// SwiGLU's gate or the residual after it. A team keeps the input in registers, and takes four rows
// of weights in each round.
// targets: spirv wgsl cuda cuda90
// variants: WEIGHT=i32 FORMAT=0|1|2

import projection;
import weight_rows;

// On CUDA, each row of weights is fetched as soon as the one before it has been used, and the first
// round's before the kernel ahead has finished. Under Vulkan that is slower than fetching all four.
#ifdef TARGET_CUDA
static const bool fetches_ahead = true;
#else
static const bool fetches_ahead = false;
#endif

// groups: FORMAT == 0 ? 1 : 2
[shader("compute")] [numthreads(group_size, 1, 1)]
void project(uniform Projection shape, uniform Rows teams, uniform Input<f32> x,
             uniform Input<f32> norm_weight, uniform Input<WEIGHT> weights, uniform Input<i32> grid,
             uniform Input<f32> bias, uniform Input<i32> choices, uniform Output<f32> y,
             uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  // Groups that share their weights are neighbours, and find them in the cache.
  const uint input = group_index(group) % shape.input_count;
  const Team team = Team(teams, group_index(group) / shape.input_count, thread);
  const uint step = shape.group_count * (group_size / teams.team_size) * shape.outputs_per_round();
  const uint pass_count = divide_up(shape.depth, share_length * teams.team_size);
  uint first_output = team.row * shape.outputs_per_round();
  uint x_row = input;
  uint first_row = 0;
  if (shape.choices_per_row != 0) {
    wait_for_earlier();
    x_row = input / shape.choices_per_row;
    first_row = choices.stored(input) * shape.output_count;
  }

  Inputs inputs = Inputs();
  float squares = 0.0;
  float factor = 1.0;
  Share shares[4] = fetch_shares(weights, shape.depth, team.member, team.size,
                                 first_row + shape.weight_rows(first_output));
  for (uint round = 0; round < shape.round_count; ++round, first_output += step) {
    const uint output = first_output + team.member;
    const uint place = input * shape.y_stride + output;
    const bool writes = team.member < shape.outputs_per_round() && output < shape.output_count;
    float earlier = 0.0;
    float4 sums = 0.0;
    for (uint pass = 0; pass < pass_count; ++pass) {
      const uint index = pass * team.size + team.member;
      if (!fetches_ahead) {
        shares = fetch_shares(weights, shape.depth, index, team.size,
                              first_row + shape.weight_rows(first_output));
      }
      if (round == 0 || pass_count > 1) {
        uint columns[4];
        [ForceUnroll] for (uint i = 0; i < 4; ++i) {
          columns[i] = Share.column(shape.depth, index, team.size, i);
        }
        wait_for_earlier();
        [ForceUnroll] for (uint i = 0; i < 4; ++i) {
          const uint column = min(columns[i], shape.depth - pack_size);
          inputs.packs[i] = x.load_whole(x_row * shape.depth + column);
        }
        [ForceUnroll] for (uint i = 0; i < 4; ++i) {
          if (columns[i] == shape.depth) inputs.packs[i] = Pack(0.0);
        }
        if (shape.has_norm != 0) {
          [ForceUnroll] for (uint i = 0; i < 4; ++i) {
            const uint column = min(columns[i], shape.depth - pack_size);
            squares = add_dot(squares, inputs.packs[i], inputs.packs[i]);
            inputs.packs[i] = inputs.packs[i] * norm_weight.load_whole(column);
          }
        }
      }
      if (writes && shape.accumulates != 0) earlier = y.at(place);
      const bool ends_round = pass + 1 == pass_count;
      const uint4 next_rows = first_row + shape.weight_rows(first_output + (ends_round ? step : 0));
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        sums[i] += shares[i].dot(inputs);
        if (!fetches_ahead || ends_round && round + 1 == shape.round_count) continue;
        shares[i] = Share(weights, shape.depth, ends_round ? team.member : index + team.size, team.size,
                          next_rows[i]);
      }
    }

    if (round == 0 && shape.has_norm != 0) {
      factor = rsqrt(team.sum(teams, squares) / shape.depth + shape.epsilon);
    }
    sums = team.reduce<Sums<4>>(teams, sums) * factor;
    if (writes) y.set(place, earlier + shape.result(bias, first_row, first_output, team.member, sums));
  }
}
