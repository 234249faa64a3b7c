#pragma once

#include <array>
#include <span>
#include <string_view>
#include <tuple>

#include "core/view.h"
#include "ops/shared/tensor_table.h"

// What the generated headers under kernels/ are made of.

namespace ingot {

class ThreadPool;

namespace kernels {

struct Input : Binding {
  Input() = default;
  Input(const View& view) : Binding(view.binding()) {}
};

/// A buffer that the kernel writes, and may read.
struct Output : Binding {
  Output() = default;
  Output(const View& view) : Binding(view.binding()) {}
};

/// A matrix for Hopper's copy engine. Its rows start on 16 bytes.
struct Tiles : Binding {
  Tiles(const View& matrix, int64_t tile_rows)
      : Binding(matrix.binding()),
        layout{size_of(matrix.dtype, matrix.shape[1]), static_cast<uint64_t>(matrix.shape[0]),
               size_of(matrix.dtype, matrix.strides[0]), static_cast<uint64_t>(tile_rows)} {}

  TileLayout layout;
};

/// The variants of one entry point, which takes `Arguments`.
template <typename Arguments>
struct KernelSet {
  std::span<const Kernel> variants;
};

}  // namespace kernels
}  // namespace ingot
