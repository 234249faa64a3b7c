#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ingot/model.h"

namespace ingot {

enum class Pooling : uint8_t {
  mean,
  last,  ///< The only token that has seen the whole text.
};

struct EmbedOptions {
  Pooling pooling = Pooling::mean;
  bool normalize = false;  ///< To a length of 1.
};

/// One vector of the model's width for a text: its hidden states after the final norm, pooled.
std::vector<float> embed(const Model& model, std::span<const int32_t> ids,
                         const EmbedOptions& options = {});

}  // namespace ingot
