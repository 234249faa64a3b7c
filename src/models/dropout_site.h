#pragma once

#include "ingot/model.h"

namespace ingot {

/// Each place where dropout is applied draws from a stream of its own. The embeddings have stream
/// 0.
enum class DropoutSite : uint8_t { scores = 1, mixer_output, feed_forward_output };

inline RandomKey key_for(const ForwardOptions& options, uint32_t layer, DropoutSite site) {
  return options.key.with_stream(3 * layer + static_cast<uint32_t>(site));
}

}  // namespace ingot
