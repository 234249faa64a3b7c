#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ingot/tensor.h"
#include "ops/collective/packet.h"
#include "ops/collective/reducer.h"

namespace ingot {

/// What the first process tells the others to do. It starts each packet.
enum class Cue : uint8_t { end, whole_pass, open_runner, close_runner, capture, step };

/// The processes that divide one model's layers. The first leads: it tells the others of each pass
/// before it makes it, and they make the same one on their shares.
class Peers : public std::enable_shared_from_this<Peers> {
 public:
  /// Every process of the group makes one, for a device of the same kind. Shares of a matrix's
  /// columns should be multiples of `column_unit`.
  Peers(std::shared_ptr<ProcessGroup> group, Device device, int64_t column_unit = 1);
  ~Peers();
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;

  int rank() const { return group_->place().rank; }
  int count() const { return group_->place().size; }
  int64_t column_unit() const { return column_unit_; }
  bool uses_nccl() const { return reducer_->is_recordable(); }

  /// All call this once they hold their weights.
  void measure_memory();
  /// The least that any then had free, with that of a shared device divided among its processes.
  std::optional<size_t> free_bytes() const { return free_bytes_; }

  /// The sum of floats over the processes, with no gradient. `x` may be overwritten. NCCL needs a
  /// sum to be in a graph for all processes or for none, so unless it `is_captured_alike`, a replay
  /// stops for it.
  Tensor sum(const Tensor& x, bool is_captured_alike);
  /// Overwrites a contiguous tensor with the first process's. All capture it alike.
  void broadcast(const Tensor& x);

  /// The first process sends the packet that `describe` makes; the others do nothing.
  void tell(const std::function<Packet()>& describe);
  /// The same for destructors, which cannot wait for processes that may have lost their place.
  void tell_if_in_step(const Packet& packet) noexcept;
  /// For the others: the next packet.
  Packet listen();

  /// Stands around work that the others have been told of. If that throws, they are left waiting
  /// within it, and nothing more can be told.
  class Commitment {
   public:
    /// `peers` may be null.
    explicit Commitment(Peers* peers) : peers_(peers) {}
    ~Commitment();
    Commitment(const Commitment&) = delete;
    Commitment& operator=(const Commitment&) = delete;

   private:
    Peers* peers_;
    int exception_count_ = std::uncaught_exceptions();
  };

 private:
  /// Each process's value, by rank. It must be a whole number below 2^53.
  std::vector<double> gather(uint64_t own) const;
  void queue(std::string_view name, const Tensor& x, void (Reducer::*work)(const Binding&),
             bool is_captured_alike);

  std::shared_ptr<ProcessGroup> group_;
  Device device_;
  int64_t column_unit_;
  size_t sharer_count_ = 1;  // Of this process's device.
  std::optional<size_t> free_bytes_;
  std::unique_ptr<Reducer> reducer_;
  bool is_in_step_ = true;
};

}  // namespace ingot
