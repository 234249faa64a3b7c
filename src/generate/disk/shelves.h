#pragma once

#include <optional>
#include <vector>

#include "device/transit.h"
#include "generate/runner.h"

namespace ingot {

/// The most pages of an entry. Longer entries are fewer, and fewer prompts share all of one.
constexpr size_t entry_pages = 16;

/// Layers whose state is stored together: they have one pool and one device, and are few enough for
/// an entry of some tens of megabytes. An entry has each layer's units in turn.
struct StateShelf {
  struct Site {
    size_t number;
    Tensor slots;
    int64_t unit_words;
  };

  std::optional<size_t> pool;  ///< Of its pages. Without one, it has a slot for each sequence.
  Device device;
  std::vector<Site> sites = {};

  size_t size_bytes(size_t unit_count) const;
  size_t most_units() const { return pool ? entry_pages : 1; }
};

/// Those of the first pool come last.
std::vector<StateShelf> shelves_of(const Runner& runner);

/// Carries one entry at a time between the host and the shelves of a device.
class Ferry {
 public:
  Ferry(const Device& device, std::span<const StateShelf> shelves);

  /// Once the copy under way has ended. Any thread may call this.
  std::span<std::byte> bytes(size_t size_bytes) const;
  /// Each takes the numbers of the units, with 0 for those to pass over, and only queues its work.
  void load(const StateShelf& shelf, std::span<const int32_t> numbers) const;
  void fetch(const StateShelf& shelf, std::span<const int32_t> numbers) const;

 private:
  using Move = void (*)(const Tensor& slots, const Tensor& numbers, const Tensor& packed);

  Tensor written(std::span<const int32_t> numbers) const;
  void move(const StateShelf& shelf, const Tensor& numbers, Move how) const;
  Binding first_bytes(size_t size_bytes) const;

  Tensor numbers_;
  Tensor packed_;
  std::unique_ptr<Transit> transit_;
};

}  // namespace ingot
