#pragma once

#include <span>
#include <vector>

#include "ingot/tensor.h"
#include "ops/project/project.h"

// Linear layers for inference, where each row has a LoRA adapter of its own choice, or none.

namespace ingot {

/// The rank of a stack is a multiple of this.
int64_t stacked_rank(int64_t rank);

/// Where a stack has all the adapters' factors for one layer.
struct StackedFactors {
  int64_t output_count = 0;
  bool is_present = false;
  int64_t a_start = 0;  ///< Of `[adapters, rank, inputs in whole packs]`.
  int64_t b_start = 0;  ///< Of `[adapters, outputs, rank]`, with the scale in it.
};

/// The factors of several layers, in one vector of floats.
struct AdapterStack {
  Tensor weights;
  int64_t rank = 0;
};

/// Enough tiles for any choices of so many rows.
int64_t most_adapter_tiles(int64_t row_count, int64_t adapter_count);
constexpr int64_t adapter_tile_words = 6;

/// Gathers rows into tiles by their adapters, which count from 1, with 0 for none. Idle tiles make
/// up the count.
std::vector<int32_t> adapter_tiles(std::span<const int32_t> adapters, int64_t tile_count);

/// What `project` gives with these options, with each row's change. `plain` computes the same
/// without the changes, and is asked for no gate. Up to four layers take two launches more.
Tensor project_adapted_rows(const Tensor& x, const AdapterStack& stack,
                            std::span<const StackedFactors> layers, const Tensor& tiles,
                            const ProjectOptions& options, const std::function<Tensor()>& plain);

}  // namespace ingot
