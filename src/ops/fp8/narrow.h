#pragma once

#include <vector>

#include "core/view.h"

// Matrices as training's fp8 products read them. Each scale comes from the matrix itself, so
// nothing saturates and nothing is carried from one step to the next.

namespace ingot {

/// cuBLASLt wants each line to be a multiple of this.
constexpr int64_t fp8_line_multiple = 16;

/// Lines of fp8, which all stand for themselves times one f32.
struct ScaledLines {
  View bytes;
  View scale;

  bool present() const { return bytes.present(); }
  ScaledLines lines(Range range) const { return {bytes.slice(0, range), scale}; }
};

/// The tensor cores take fp8 only along the depth, so gradients need the columns as lines too.
struct Narrowed {
  ScaledLines rows;
  ScaledLines columns;
};

struct WantedLines {
  bool rows = false;
  bool columns = false;
};

/// Of these matrices in bf16 or f32, one below the other.
Narrowed narrow(const std::vector<View>& matrices, WantedLines wanted);

/// Of SwiGLU, from rows that have the gates and then what they gate. With `upstream`, of its
/// gradient instead, which is laid out as they are.
Narrowed narrow_swiglu(const View& halves, const View& upstream, WantedLines wanted);

}  // namespace ingot
