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

/// The variants of one entry point, which takes `Arguments`.
template <typename Arguments>
struct KernelSet {
  std::span<const Kernel> variants;
};

}  // namespace kernels
}  // namespace ingot
