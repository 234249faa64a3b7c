// What every attention kernel is told, and how a group finds its head in it.
//
// Scores are kept in units of log 2. `log_sums`, [batch, query, head], holds each softmax's
// denominator as a logarithm. `statistics` pairs it with the dot product of output and gradient.

__exported import memory;
__exported import random;

struct AttentionShape {
  uint batch_count;
  uint head_count;
  uint query_count;
  uint key_count;
  uint head_size;
  uint query_batch_stride;
  uint query_stride;
  uint key_batch_stride;
  uint key_stride;
  uint value_batch_stride;
  uint value_stride;
  float scale;
  uint causal;
  uint has_position;
  uint dropout_threshold;
  uint dropout_stream;
  uint first_batch;  ///< Of this launch, within the whole op.
}

/// One head's rows of a tensor.
struct HeadRows {
  uint first;
  uint stride;
  uint count;

  uint index(uint row, uint column) { return first + row * stride + column; }
}

struct Head {
  AttentionShape shape;
  uint batch;
  uint head;
  uint key_count;     ///< Those that exist.
  int first_position; ///< The last key that query 0 sees under a causal mask.
  RandomBits random;

  __init(AttentionShape whole, uint index) {
    shape = whole;
    batch = index / whole.head_count;
    head = index % whole.head_count;
    key_count = whole.key_count;
    first_position = int(whole.key_count - whole.query_count);
    random = {};
  }

  bool exists() { return batch < shape.batch_count; }

  [mutating] void read_position(Input<i32> position) {
    if (shape.has_position == 0) return;
    first_position = clamp(position.stored(0), -int(shape.query_count), int(key_count));
    key_count = min(key_count, uint(first_position + int(shape.query_count)));
  }

  [mutating] void read_key(Input<i32> key) {
    if (has_dropout()) random.read_key(key, shape.dropout_stream);
  }

  HeadRows rows(uint batch_stride, uint stride, uint count) {
    return {batch * batch_stride + head * shape.head_size, stride, count};
  }
  HeadRows queries() {
    return rows(shape.query_batch_stride, shape.query_stride, shape.query_count);
  }
  HeadRows keys() { return rows(shape.key_batch_stride, shape.key_stride, key_count); }
  HeadRows values() { return rows(shape.value_batch_stride, shape.value_stride, key_count); }
  HeadRows dense(uint stride, uint count) { return rows(count * stride, stride, count); }
  HeadRows outputs() { return dense(width(), shape.query_count); }
  uint width() { return shape.head_count * shape.head_size; }

  uint statistic_index(uint query) {
    return (batch * shape.query_count + query) * shape.head_count + head;
  }

  float2 statistics_of(Input<f32> statistics, uint query) {
    if (query >= shape.query_count) return 0.0;
    return float2(statistics.at(2 * statistic_index(query)),
                  statistics.at(2 * statistic_index(query) + 1));
  }

  float score_scale() { return shape.scale * log2_e; }

  /// The query sees the keys below this.
  uint visible_keys(uint query) {
    if (query >= shape.query_count) return 0;
    return shape.causal != 0 ? uint(clamp(first_position + int(query) + 1, 0, int(key_count)))
        : key_count;
  }

  /// The same for the last of `count` queries.
  uint visible_keys(uint first_query, uint count) {
    return visible_keys(min(first_query + count, shape.query_count) - 1);
  }

  uint first_query_seeing(uint key) {
    return shape.causal != 0 ? uint(max(int(key) - first_position, 0)) : 0;
  }

  bool has_dropout() { return shape.dropout_threshold != 0; }

  /// For the pack of keys that holds `key`.
  Pack dropout_factors(uint query, uint key) {
    const uint row =
        ((shape.first_batch + batch) * shape.head_count + head) * shape.query_count + query;
    return random.dropout_factors(key / pack_size, row, shape.dropout_threshold);
  }
}

float log_sum_of(float maximum, float sum) { return maximum + log2(max(sum, 1.0)); }
