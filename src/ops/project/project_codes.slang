// project.slang for quantized weights, which it never widens. A group writes a chunk of each of its
// INPUTS rows into shared memory as whole numbers, in three balanced digits of 8 bits with a scale
// for each run. A team then takes dot products of bytes with four rows of weights, in one round.
// specializes: project
// targets: spirv wgsl cuda cuda90
// variants: WEIGHT=quantized INPUTS=1|4

import projection;
import quantized;
import words;

static const uint chunk_runs = group_size / INPUTS;
static const uint chunk_units = chunk_runs / 2;
/// Rows of weights that are decoded at once. One input stays in registers; with several, they do.
static const uint held_count = INPUTS == 1 ? 1 : 4;

/// A run for each thread. Its scale and its total wait in `partial_results`, until the sums need it.
groupshared uint4 digits[3][group_size];

/// Shuffled, so that in every format the runs of neighbouring units fall in different banks.
uint slot_of(uint run) { return run ^ (run / 8 % 2 * 7); }

int add_dot(int sum, uint a, uint b) {
#ifdef TARGET_CUDA
  __intrinsic_asm "__dp4a(int($1), int($2), $0)";
#else
  return dot4add_i8packed(a, b, sum);
#endif
}

int add_dot(int sum, uint4 a, uint4 b) {
  return add_dot(add_dot(add_dot(add_dot(sum, a.x, b.x), a.y, b.y), a.z, b.z), a.w, b.w);
}

uint join_bytes(uint4 bytes) {
  return bytes.x & 0xFF | (bytes.y & 0xFF) << 8 | (bytes.z & 0xFF) << 16 | bytes.w << 24;
}

void stage_run(uint slot, Pack low, Pack high) {
  const float4 quads[4] = {low.low(), low.high(), high.low(), high.high()};
  // As whole numbers, so that a NaN is the largest and reaches the scale.
  uint4 peaks = 0;
  [ForceUnroll] for (uint i = 0; i < 4; ++i) peaks = max(peaks, asuint(quads[i]) & 0x7FFFFFFF);
  const float peak = asfloat(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
  const float top = 127 << 16;
  const float inverse = peak > 1e-30 ? top / peak : 0.0;
  uint4 words[3];
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    const uint4 balanced = uint4(int4(round(quads[i] * inverse)) + 0x808080);
    [ForceUnroll] for (uint j = 0; j < 3; ++j) words[j][i] = join_bytes(balanced >> 8 * j) ^ 0x80808080;
  }
  [ForceUnroll] for (uint j = 0; j < 3; ++j) digits[j][slot] = words[j];
  partial_results[0][slot] = peak / top;
  partial_results[1][slot] = (low + high).total();
}

/// The inputs of one run.
struct Staged {
  uint4 words[3];
  float scale;
  float total;

  __init(uint input, Run run) {
    const uint slot = slot_of(input * chunk_runs + run.column / run_length % chunk_runs);
    [ForceUnroll] for (uint j = 0; j < 3; ++j) words[j] = digits[j][slot];
    scale = partial_results[0][slot];
    total = partial_results[1][slot];
  }

  float dot(Run run) {
    // Only whole bytes would not be signed as they are.
    const uint4 codes = WEIGHT.zero == 128 ? run.bytes ^ 0x80808080 : run.bytes;
    const int high = add_dot(add_dot(0, codes, words[2]) * 256, codes, words[1]);
    const float product = (float(high) * 256.0 + float(add_dot(0, codes, words[0]))) * scale;
    if (WEIGHT.has_minimum) return run.scale * product - run.minimum * total;
    return run.scale * (product - float(WEIGHT.zero % 128) * total);
  }
}

// groups: 2
[shader("compute")] [numthreads(group_size, 1, 1)]
void project_codes(uniform Projection shape, uniform Rows teams, uniform Input<f32> x,
                   uniform Input<f32> norm_weight, uniform Input<WEIGHT> weights,
                   uniform Input<i32> grid, uniform Input<f32> bias, uniform Input<i32> choices,
                   uniform Output<f32> y, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  // Groups that share their weights are neighbours, and find them in the cache.
  const uint pass_count = divide_up(shape.input_count, INPUTS);
  const uint first_input = group_index(group) % pass_count * INPUTS;
  const Team team = Team(teams, group_index(group) / pass_count, thread);
  const uint first_output = team.row * shape.outputs_per_round();
  const uint unit_count = shape.depth / unit_length;
  uint x_row = min(first_input + thread / chunk_runs, shape.input_count - 1);
  uint first_matrix_row = 0;
  if (shape.choices_per_row != 0) {
    wait_for_earlier();
    x_row /= shape.choices_per_row;
    first_matrix_row = choices.stored(first_input) * shape.output_count;
  }
  const uint4 row_starts =
      (first_matrix_row + shape.weight_rows(first_output)) * bytes_per_row<WEIGHT>(shape.depth);

  FetchedUnit<WEIGHT> fetched[4];
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    fetched[i] = weights.fetch(row_starts[i], min(team.member, unit_count - 1));
  }
  wait_for_earlier();
  float4 sums[INPUTS] = {};
  float squares = 0.0;
  for (uint first_unit = 0; first_unit < unit_count; first_unit += chunk_units) {
    const uint column = first_unit * unit_length + thread % chunk_runs * run_length;
    if (column < shape.depth) {
      Pack low = x.load_whole(x_row * shape.depth + column);
      Pack high = x.load_whole(x_row * shape.depth + column + pack_size);
      if (shape.has_norm != 0) {
        squares = add_dot(add_dot(squares, low, low), high, high);
        low = low * norm_weight.load_whole(column);
        high = high * norm_weight.load_whole(column + pack_size);
      }
      stage_run(slot_of(thread), low, high);
    }
    GroupMemoryBarrierWithGroupSync();

    const uint end = min(first_unit + chunk_units, unit_count);
    for (uint index = first_unit + team.member; index < end; index += team.size) {
      const Unit place = weights.unit(grid, 0, index);
      [ForceUnroll] for (uint first_row = 0; first_row < 4; first_row += held_count) {
        Unit units[held_count];
        [ForceUnroll] for (uint i = 0; i < held_count; ++i) {
          fetched[first_row + i].index = index;
          units[i] = fetched[first_row + i].unit(grid);
          fetched[first_row + i] =
              weights.fetch(row_starts[first_row + i], min(index + team.size, unit_count - 1));
        }
        [ForceUnroll] for (uint input = 0; input < INPUTS; ++input) {
          const Staged first = Staged(input, place.first);
          const Staged second = Staged(input, place.second);
          [ForceUnroll] for (uint i = 0; i < held_count; ++i) {
            sums[input][first_row + i] += first.dot(units[i].first) + second.dot(units[i].second);
          }
        }
      }
    }
    GroupMemoryBarrierWithGroupSync();
  }

  float4 factors = 1.0;
  if (shape.has_norm != 0) {
    const Rows whole_group = {1, 0, group_size, 0};
    const float4 own = select(uint4(0, 1, 2, 3) == thread / chunk_runs, float4(squares), float4(0.0));
    const float4 totals = Team(whole_group, 0, thread).reduce<Sums<INPUTS>>(whole_group, own);
    factors = rsqrt(totals / shape.depth + shape.epsilon);
  }
  const uint output = first_output + team.member;
  const bool writes = team.member < shape.outputs_per_round() && output < shape.output_count;
  [ForceUnroll] for (uint input = 0; input < INPUTS; ++input) {
    const float4 totals = team.reduce<Sums<4>>(teams, sums[input]) * factors[input];
    const uint place = (first_input + input) * shape.y_stride + output;
    if (writes && first_input + input < shape.input_count) {
      float earlier = 0.0;
      if (shape.accumulates != 0) earlier = y.at(place);
      y.set(place, earlier + shape.result(bias, first_matrix_row, first_output, team.member, totals));
    }
  }
}
