#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ingot/model.h"

namespace ingot {

enum class Pooling : uint8_t {
  mean,
  last,  ///< The only token that has seen the whole text.
  first,
};

/// What the model's files ask for, if anything. A way that is not implemented is an error.
std::optional<Pooling> declared_pooling(const ModelSource& source);

struct EmbedOptions {
  Pooling pooling = Pooling::mean;
  bool normalize = false;  ///< To a length of 1.
};

/// One vector of the model's width for a text: its hidden states after the final norm, pooled.
/// One that is not finite is an error.
std::vector<float> embed(const Model& model, std::span<const int32_t> ids,
                         const EmbedOptions& options = {});

}  // namespace ingot
