// LayerNorm, and RMSNorm as the same with a mean of 0. `statistics` holds each row's mean and the
// reciprocal of its deviation. Later passes over a row find it in the cache.
// variants: ELEMENT=f32|bf16|f16

import columns;
import rows;

Pack normalised(Pack x, Input<f32> statistics, uint row) {
  return (x - statistics.at(2 * row)) * statistics.at(2 * row + 1);
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void norm_forward(uniform Rows rows, uniform uint centered, uniform uint has_bias,
                  uniform float epsilon, uniform Input<ELEMENT> x, uniform Input<f32> weight,
                  uniform Input<f32> bias, uniform Output<ELEMENT> y,
                  uniform Output<f32> statistics,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group, thread);
  float mean = 0.0;
  if (centered != 0) {
    for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
      mean += team.load(x, column).total();
    }
    mean = team.sum(mean) / rows.width;
  }

  float squares = 0.0;
  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const Pack deviations = (team.load(x, column) - mean).keep_first(team.remaining(column), 0.0);
    squares += (deviations * deviations).total();
  }
  const float scale = rsqrt(team.sum(squares) / rows.width + epsilon);

  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    Pack result = (team.load(x, column) - mean) * scale * weight.load(column, team.remaining(column));
    if (has_bias != 0) result = result + bias.load(column, team.remaining(column));
    team.store(y, column, result);
  }
  if (team.is_leader) {
    statistics.set(2 * team.row, mean);
    statistics.set(2 * team.row + 1, scale);
  }
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void norm_backward(uniform Rows rows, uniform uint centered, uniform Input<ELEMENT> x,
                   uniform Input<f32> weight, uniform Input<f32> statistics,
                   uniform Input<ELEMENT> dy, uniform Output<ELEMENT> dx,
                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const Team team = Team(rows, group, thread);
  float shift = 0.0;
  float stretch = 0.0;
  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const Pack upstream = team.load(dy, column) * weight.load(column, team.remaining(column));
    shift += upstream.total();
    stretch += (upstream * normalised(team.load(x, column), statistics, team.row)).total();
  }
  shift = centered != 0 ? team.sum(shift) / rows.width : 0.0;
  stretch = team.sum(stretch) / rows.width;

  for (uint column = team.first_column(); column < team.width; column += team.column_step()) {
    const Pack upstream = team.load(dy, column) * weight.load(column, team.remaining(column));
    const Pack unit = normalised(team.load(x, column), statistics, team.row);
    team.store(dx, column, (upstream - shift - unit * stretch) * statistics.at(2 * team.row + 1));
  }
}

/// Sums each chunk of rows into `partials`, [chunk, 2, width]: the weight's gradient and the bias's.
[shader("compute")] [numthreads(group_size, 1, 1)]
void norm_parameter_gradients(uniform uint row_count, uniform uint width, uniform uint chunk_rows,
                              uniform Input<ELEMENT> x, uniform Input<f32> statistics,
                              uniform Input<ELEMENT> dy, uniform Output<f32> partials,
                              uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(width, group_columns);
  const uint first_column = group_index(group) % strip_count * group_columns;
  const uint chunk = group_index(group) / strip_count;
  if (chunk * chunk_rows >= row_count) return;

  const uint column = first_column + column_in_group(thread);
  const uint end = min(row_count, (chunk + 1) * chunk_rows);
  Pack weight_sums = Pack(0.0);
  Pack bias_sums = Pack(0.0);
  for (uint row = chunk * chunk_rows + first_row(thread); row < end; row += row_lanes) {
    const Pack upstream = dy.load(row * width + column, int(width - column));
    const Pack values = x.load(row * width + column, int(width - column));
    weight_sums = weight_sums + upstream * normalised(values, statistics, row);
    bias_sums = bias_sums + upstream;
  }
  const float weight_sum = reduce_columns_of_group<Sum>(weight_sums, thread);
  const float bias_sum = reduce_columns_of_group<Sum>(bias_sums, thread);
  if (thread < group_columns && first_column + thread < width) {
    partials.set(2 * chunk * width + first_column + thread, weight_sum);
    partials.set((2 * chunk + 1) * width + first_column + thread, bias_sum);
  }
}
