// Attention for a few queries and no dropout. A group takes one query and 64 columns of its result,
// and each thread scores one key at a time.
// specializes: attention
// variants: ELEMENT=f32|bf16|f16

import head;
import rows;

static const uint edge = 64;

groupshared float weights[group_size];

[shader("compute")] [numthreads(group_size, 1, 1)]
void attention_forward_decode(uniform AttentionShape shape, uniform Input<ELEMENT> query,
                              uniform Input<ELEMENT> key, uniform Input<ELEMENT> value,
                              uniform Input<i32> position, uniform Input<i32> examples,
                              uniform Input<i32> random_key,
                              uniform Output<ELEMENT> output, uniform Output<f32> log_sums,
                              uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint column_blocks = divide_up(shape.head_size, edge);
  const uint column = group_index(group) % column_blocks * edge + thread % edge;
  const uint row = group_index(group) / column_blocks % shape.query_count;
  Head head = Head(shape, group_index(group) / column_blocks / shape.query_count);
  if (!head.exists()) return;
  head.read_position(position);
  const uint key_count = head.visible_keys(row);
  const Rows whole_group = {1, 0, group_size, 0};
  const Team team = Team(whole_group, 0, thread);

  float maximum = lowest_float;
  float sum = 0.0;
  float result = 0.0;
  for (uint first = head.first_key(examples, row); first < key_count; first += group_size) {
    float score = minus_infinity();
    if (first + thread < key_count) {
      Pack products = Pack(0.0);
      for (uint depth = 0; depth < shape.head_size; depth += pack_size) {
        const int remaining = int(shape.head_size - depth);
        products = products + query.load(head.queries().index(row, depth), remaining) *
                                  key.load(head.keys().index(first + thread, depth), remaining);
      }
      score = products.total() * head.score_scale();
    }
    const float raised = max(maximum, team.maximum(whole_group, score));
    const float shrink = exp2(maximum - raised);
    maximum = raised;
    weights[thread] = exp2(score - maximum);
    sum = sum * shrink + weights[thread];
    result *= shrink;
    GroupMemoryBarrierWithGroupSync();
    const uint count = column < shape.head_size ? min(group_size, key_count - first) : 0;
    for (uint i = thread / edge; i < count; i += group_size / edge) {
      result += weights[i] * value.at(head.values().index(first + i, column));
    }
    GroupMemoryBarrierWithGroupSync();
  }

  sum = team.sum(whole_group, sum);
  weights[thread] = result;
  GroupMemoryBarrierWithGroupSync();
  if (thread >= edge || column >= shape.head_size) return;
  for (uint i = thread + edge; i < group_size; i += edge) result += weights[i];
  output.set(head.outputs().index(row, column), result * reciprocal_or_zero(sum));
  if (column == 0) log_sums.set(head.statistic_index(row), log_sum_of(maximum, sum));
}
