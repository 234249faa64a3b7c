#pragma once

#include <bit>
#include <map>
#include <memory>

namespace ingot {

/// Things that are slow to make, such as memory that both host and device reach, kept by size.
/// It must outlive what it has lent.
template <typename Thing>
class Spares {
 public:
  /// `make` gives a `unique_ptr` to a new one of a size. That is a power of two, so few are kept.
  template <typename Make>
  std::shared_ptr<Thing> lend(size_t least_size, const Make& make) {
    const size_t size = std::bit_ceil(least_size);
    auto found = idle_.extract(size);
    std::unique_ptr<Thing> thing = found ? std::move(found.mapped()) : make(size);
    return {thing.release(), [this, size](Thing* returned) { idle_.emplace(size, returned); }};
  }

 private:
  std::multimap<size_t, std::unique_ptr<Thing>> idle_;
};

}  // namespace ingot
