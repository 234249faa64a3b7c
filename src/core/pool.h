#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/arena.h"
#include "core/backend.h"

namespace ingot {

class Pool;

/// One tensor's memory. Each is a whole buffer, because WebGPU refuses a launch that reads one part
/// of a buffer and writes another.
struct Block {
  Pool* pool = nullptr;  ///< Null for a caller's own memory.
  size_t size_bytes = 0;
  std::unique_ptr<Buffer> buffer;  ///< Null in a planning pool until it commits.
  std::weak_ptr<Block> lease;      ///< Expired while the block is idle.
};

/// What the pools of one device may hold together.
struct Allowance {
  size_t most_bytes = SIZE_MAX;
  std::atomic<size_t> held_bytes = 0;

  /// Or what the device has free, if that is less. Nothing where neither is known.
  std::optional<size_t> free_bytes(Backend& backend) const;
};

/// Lends blocks and takes them back for reuse. A block can be lent again while queued work still
/// uses it, because whatever the next holder queues runs later.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  struct Options {
    bool planning = false;  ///< Only adds up sizes until `commit`.
    bool checked = false;   ///< Never reuses a block; poisons each, and guards its end.
  };

  Pool(std::shared_ptr<Backend> backend, std::shared_ptr<Allowance> allowance, Options options);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  std::shared_ptr<Block> lend(size_t size_bytes);

  /// For a planning pool. Where kernels take pointers, large blocks are from now on places in one
  /// allocation, which cannot grow once it is committed.
  void pack_tightly();

  /// Allocates every block that was planned since the last call.
  void commit();

  /// Gives idle blocks back to the device.
  void trim();

  /// Throws if a guard of a checked pool was overwritten.
  void check_guards();

  size_t size_bytes() const { return size_bytes_ + arena_.size_bytes(); }

 private:
  struct Placed {
    size_t start = 0;
    Block block;
  };

  std::shared_ptr<Block> lend_place(size_t size_bytes);
  bool try_allocate_places();
  Block* take_idle(size_t size_bytes);
  Block* add_block(size_t size_bytes);
  void take_back(Block* block);
  bool try_allocate(Block& block);
  void give_back(const Block& block);

  std::shared_ptr<Backend> backend_;
  std::shared_ptr<Allowance> allowance_;
  Options options_;
  std::vector<std::unique_ptr<Block>> blocks_;
  size_t size_bytes_ = 0;

  bool is_tight_ = false;
  Arena arena_;
  Block whole_;  // All of the arena.
  std::deque<Placed> places_;

  std::mutex idle_mutex_;  // Tensors may die on any thread.
  std::multimap<size_t, Block*> idle_;
  size_t idle_bytes_ = 0;
  size_t peak_lent_bytes_ = 0;
};

}  // namespace ingot
