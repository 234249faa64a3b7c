#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/kernel.h"

namespace ingot {

class Backend;
class Buffer;
struct Block;

/// No device needs a binding to start on a coarser boundary than this.
constexpr size_t binding_alignment = 256;

/// The stretch of memory that a kernel reaches through one buffer parameter. It owns nothing, so
/// that a captured launch does not keep the pool from reusing a block later in the same graph.
struct Binding {
  Block* block = nullptr;  ///< Null for an optional buffer that is absent.
  size_t offset_bytes = 0;
  size_t size_bytes = 0;
  DType dtype = DType::f32;

  bool present() const { return block != nullptr; }
  Buffer& buffer() const;
};

inline bool overlap(const Binding& first, const Binding& second) {
  return first.block == second.block &&
         first.offset_bytes < second.offset_bytes + second.size_bytes &&
         second.offset_bytes < first.offset_bytes + first.size_bytes;
}

/// A matrix that Hopper's copy engine reads in tiles whose rows are this long.
struct TileLayout {
  static constexpr uint32_t row_bytes = 128;

  uint64_t width_bytes = 0;
  uint64_t row_count = 0;
  uint64_t stride_bytes = 0;
  uint64_t tile_rows = 0;
};

struct Argument {
  /// Tiles are an input whose value is a TileLayout.
  enum class Kind : uint8_t { value, input, output, tiles };

  Kind kind = Kind::value;
  std::vector<std::byte> value;
  Binding binding;
};

/// One piece of queued work: a GPU kernel, or a call to a CPU kernel or a vendor's library.
struct Launch {
  std::string_view name;
  std::vector<Argument> arguments;
  const Kernel* kernel = nullptr;
  int64_t group_count = 0;
  uint32_t cluster_size = 1;  ///< Neighbouring groups that run together, and can share memory.
  uint32_t shared_bytes = 0;  ///< For a CUDA kernel's `extern __shared__` array.
  /// The kernel calls `wait_for_earlier` of overlap.slang before it touches anything that changes,
  /// so it may start while the one before it still runs.
  bool starts_early = false;
  std::function<void(Backend&)> call;
  /// The call reads or writes buffers from the host, so a graph makes it between two recordings.
  bool is_interlude = false;
  int64_t work = 0;  ///< Its multiply-adds, where they can far outgrow its bytes.
};

/// Dispatches are limited to 65,535 groups a side, so longer ones fold into rows of this many.
/// Shorter rows waste fewer groups in the last; these allow 2^28 in all. `group_index` in
/// ops/shared/grid.slang unfolds them.
constexpr int64_t grid_width = 4096;

struct Grid {
  uint32_t x;
  uint32_t y;
};

/// The last row is whole, so kernels must tolerate groups beyond `group_count`.
constexpr Grid fold_grid(int64_t group_count) {
  if (group_count <= 65535) return {static_cast<uint32_t>(group_count), 1};
  return {grid_width, static_cast<uint32_t>((group_count + grid_width - 1) / grid_width)};
}

}  // namespace ingot
