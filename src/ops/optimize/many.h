#pragma once

#include <span>
#include <vector>

#include "core/launch.h"
#include "core/view.h"

// The host's side of optimize_many.cu.

namespace ingot::optimize {

struct TableEntry {
  std::vector<View> arrays;  ///< The first gives the size.
  float setting = 0;
};

/// Whether a kernel that takes a TensorTable can have these contiguous arrays as an entry.
bool suits_table(std::span<const View> arrays);

/// Queues the kernel for as many tables as the entries fill. `others` follow the table.
void launch_tables(const Kernel& kernel, std::span<const TableEntry> entries,
                   const std::vector<Argument>& others);

}  // namespace ingot::optimize
