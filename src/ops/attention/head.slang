// What every attention kernel is told, and how a group finds its head in it.
//
// Scores are kept in units of log 2. `log_sums`, [batch, query, head], holds each softmax's
// denominator as a logarithm. `statistics` pairs it with the dot product of output and gradient.
// `examples`, [batch, query, reach_words], says how many keys before its own each query sees, and
// perhaps how many after it.

__exported import memory;
__exported import random;

struct AttentionShape {
  uint batch_count;
  uint head_count;
  uint key_head_count;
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
  uint window;  ///< 0 for none.
  uint lookahead;
  uint reach_words;
  uint dropout_threshold;
  uint dropout_stream;
  uint first_batch;  ///< Of this launch, within the whole op.
  uint first_group;  ///< Of this launch, among those of its batches.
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
  uint head;          ///< Of the query.
  uint key_head;
  uint key_count;
  int first_position; ///< The last key that query 0 sees under a causal mask.
  RandomBits random;

  /// With `owns_keys`, `index` counts key heads, and this starts at the first that shares one.
  __init(AttentionShape whole, uint index, bool owns_keys = false) {
    const uint count = owns_keys ? whole.key_head_count : whole.head_count;
    const uint sharing = whole.head_count / whole.key_head_count;
    shape = whole;
    batch = index / count;
    head = index % count * (owns_keys ? sharing : 1);
    key_head = head / sharing;
    key_count = whole.key_count;
    first_position = int(whole.key_count - whole.query_count);
    random = {};
  }

  bool exists() { return batch < shape.batch_count; }
  uint heads_per_key() { return shape.head_count / shape.key_head_count; }

  [mutating] void read_key(Input<i32> key) {
    if (has_dropout()) random.read_key(key, shape.dropout_stream);
  }

  HeadRows rows(uint which, uint batch_stride, uint stride, uint count) {
    return {batch * batch_stride + which * shape.head_size, stride, count};
  }
  HeadRows queries() {
    return rows(head, shape.query_batch_stride, shape.query_stride, shape.query_count);
  }
  HeadRows keys() { return rows(key_head, shape.key_batch_stride, shape.key_stride, key_count); }
  HeadRows values() {
    return rows(key_head, shape.value_batch_stride, shape.value_stride, key_count);
  }
  HeadRows dense_queries(uint stride) {
    return rows(head, shape.query_count * stride, stride, shape.query_count);
  }
  HeadRows dense_keys(uint stride) { return rows(key_head, key_count * stride, stride, key_count); }
  HeadRows outputs() { return dense_queries(shape.head_count * shape.head_size); }
  uint key_width() { return shape.key_head_count * shape.head_size; }

  uint statistic_index(uint query) {
    return (batch * shape.query_count + query) * shape.head_count + head;
  }

  float2 statistics_of(Input<f32> statistics, uint query) {
    if (query >= shape.query_count) return 0.0;
    return float2(statistics.at(2 * statistic_index(query)),
                  statistics.at(2 * statistic_index(query) + 1));
  }

  float score_scale() { return shape.scale * log2_e; }

  uint reach_index(uint query) { return (batch * shape.query_count + query) * shape.reach_words; }

  /// The query sees the keys below this, which never falls from one query to the next.
  uint visible_keys(Input<i32> examples, uint query) {
    if (query >= shape.query_count) return 0;
    if (shape.causal == 0) return key_count;
    uint ahead = shape.lookahead;
    if (shape.reach_words == 2) ahead = min(ahead, uint(examples.stored(reach_index(query) + 1)));
    return uint(clamp(first_position + int(query + ahead) + 1, 0, int(key_count)));
  }

  /// The same for the last of `count` queries.
  uint visible_keys(Input<i32> examples, uint first_query, uint count) {
    return visible_keys(examples, min(first_query + count, shape.query_count) - 1);
  }

  bool hides_early_keys() { return (shape.window | shape.reach_words) != 0; }

  /// The query sees no key below this, which never falls from one query to the next.
  uint first_key(Input<i32> examples, uint query) {
    if (!hides_early_keys()) return 0;
    const uint row = min(query, shape.query_count - 1);
    const uint own = uint(max(first_position + int(row), 0));
    uint reach = shape.window != 0 ? min(own, shape.window - 1) : own;
    if (shape.reach_words != 0) reach = min(reach, uint(examples.stored(reach_index(row))));
    return own - reach;
  }

  uint first_query_seeing(Input<i32> examples, uint key) {
    uint high = shape.causal != 0 ? uint(max(int(key) - first_position, 0)) : 0;
    uint low = shape.lookahead != 0 ? 0 : high;
    while (low < high) {
      const uint middle = (low + high) / 2;
      if (visible_keys(examples, middle) <= key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// The first query that sees no key below `end`.
  uint first_query_past(Input<i32> examples, uint end) {
    uint low = hides_early_keys() ? 0 : shape.query_count;
    uint high = shape.query_count;
    while (low < high) {
      const uint middle = (low + high) / 2;
      if (first_key(examples, middle) < end) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  bool has_dropout() { return shape.dropout_threshold != 0; }

  /// For the pack of keys that holds `key`.
  Pack dropout_factors(uint query, uint key) {
    const uint row =
        ((shape.first_batch + batch) * shape.head_count + head) * shape.query_count + query;
    return random.dropout_factors(key / pack_size, row, shape.dropout_threshold);
  }
}

/// `fill` before element `begin`, and from `end` on.
Pack keep_between(Pack pack, int begin, int end, float fill) {
  Pack result = pack.keep_first(end, fill);
  if (begin > 0) {
    [ForceUnroll] for (int i = 0; i < pack_size; ++i) result[i] = i < begin ? fill : result[i];
  }
  return result;
}

float log_sum_of(float maximum, float sum) { return maximum + log2(max(sum, 1.0)); }
