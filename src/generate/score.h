#pragma once

#include "ingot/generate.h"

namespace ingot {

TokenScore score_token(int32_t id, std::span<const float> logits, int64_t likeliest_count);

}  // namespace ingot
