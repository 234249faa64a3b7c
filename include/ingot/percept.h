#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "ingot/tensor.h"

namespace ingot {

/// A picture or a sound, as one model takes it. A prompt has a placeholder for each of its rows.
struct Percept {
  std::string mark;  ///< What a chat template writes for it.
  std::string text;  ///< What takes the mark's place: the placeholders, and any tokens around them.
  std::string opening = {};  ///< What the template itself writes before the mark, and after it.
  std::string closing = {};

  int32_t placeholder = 0;
  int64_t row_count = 0;
  int64_t grid_width = 0;  ///< Of a picture's rows, or 0 for a sound.
  int64_t depth = 1;       ///< A row is so many times the model's width.
  std::array<uint32_t, 8> hash = {};
  /// Runs the tower, on the thread that uses the model's device.
  std::function<Tensor()> rows = {};
};

/// For a prompt that no template has made. The percepts take the places of their marks, or come
/// first if it has none.
std::string with_percepts(std::string prompt, std::span<const Percept> percepts);

}  // namespace ingot
