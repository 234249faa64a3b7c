#pragma once

#include <cstdint>

#include "core/view.h"

namespace ingot {

/// One attention, with its arguments checked. Tensors are `[batch, time, heads, head size]`, and
/// each time step's heads are contiguous. The key's heads divide the query's.
struct Flash {
  View query;
  View key;
  View value;
  /// Contiguous `[batch, time, 1 or 2]`, or absent: the keys seen before, and after, the own one.
  View reach;
  View random_key;
  float scale = 1;
  bool causal = false;
  bool is_trained = false;
  int64_t window = 0;  ///< 0 where it would hide nothing.
  int64_t lookahead = 0;
  uint32_t dropout_threshold = 0;
  uint32_t dropout_stream = 0;

  // Set by `forward`.
  View output;
  View log_sums;
  bool is_on_cudnn = false;

  void forward();

  /// Fills `query_gradient` and `key_value_gradient`, `[batch, time, 2, key heads, head size]`.
  /// In both, time steps are evenly spaced across the batch. `upstream` is contiguous.
  void backward(const View& upstream, const View& query_gradient,
                const View& key_value_gradient) const;
};

}  // namespace ingot
