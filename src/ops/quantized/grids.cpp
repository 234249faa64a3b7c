#include "ops/quantized/grids.h"

#include <map>

#include "core/blocks.h"
#include "core/runtime.h"

namespace ingot {
namespace {

std::span<const std::byte> grid_of(DType dtype) {
  return blocks::visit(dtype, []<class Block>(const Block*) -> std::span<const std::byte> {
    if constexpr (requires { Block::grid; }) return std::as_bytes(std::span(Block::grid));
    return {};
  });
}

/// They lie outside the pools, so that the first use may come during a capture.
class Grids {
 public:
  explicit Grids(Backend& backend) : backend_(backend) {}
  ~Grids() { backend_.try_synchronize(); }

  Block& block_of(DType dtype) {
    Block& block = blocks_[dtype];
    if (block.buffer) return block;
    const std::span<const std::byte> bytes = grid_of(dtype);
    block = {.size_bytes = bytes.size(), .buffer = backend_.allocate(bytes.size())};
    if (!block.buffer) throw OutOfMemory(backend_.info().name, backend_.free_bytes(), bytes.size());
    backend_.write(*block.buffer, 0, bytes);
    return block;
  }

 private:
  Backend& backend_;
  std::map<DType, Block> blocks_;
};

}  // namespace

kernels::Input grid_for(const View& weight) {
  kernels::Input grid;
  if (!is_quantized(weight.dtype) || grid_of(weight.dtype).empty()) return grid;
  grid.block = &weight.device.runtime().attachment<Grids>().block_of(weight.dtype);
  grid.size_bytes = grid.block->size_bytes;
  grid.dtype = DType::i32;
  return grid;
}

}  // namespace ingot
