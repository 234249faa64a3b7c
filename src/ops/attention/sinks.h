#pragma once

#include "ingot/attention.h"

namespace ingot {

/// `attention` in which each query head also meets a key with no value, whose score is that head's
/// of the f32 `sinks`. They may be absent.
Tensor attention_with_sinks(const Tensor& query, const Tensor& key, const Tensor& value,
                            const Tensor& sinks, const AttentionOptions& options);

}  // namespace ingot
