#pragma once

#include <ingot/recurrent.h>

/// Predicts each next character.
class CharacterGru : public ingot::Module {
 public:
  CharacterGru(const ingot::ParameterSource& source, int64_t width)
      : characters_(add(ingot::Embedding(source / "characters", 128, width, 1))),
        gru_(add(ingot::RecurrentLayer(source / "gru", ingot::RecurrentCell::gru, width, width))),
        output_(add(ingot::Linear(source / "output", width, 128))) {}

  /// Logits `[batch, time, 128]`. `memory` carries on from one call to the next.
  ingot::Tensor operator()(const ingot::Tensor& ids, ingot::RecurrentMemory& memory) const {
    const auto [outputs, next] = gru_(characters_(ids), memory);
    memory = next;
    return output_(outputs);
  }

 private:
  ingot::Embedding characters_;
  ingot::RecurrentLayer gru_;
  ingot::Linear output_;
};
