#pragma once

#include <cstddef>
#include <map>

namespace ingot {

/// Plans places in one stretch of memory, which grows as needed. Places that are given back join
/// their free neighbours, so a large tensor's later serves several small ones.
class Arena {
 public:
  /// Where the place starts.
  size_t take(size_t size_bytes);
  /// Whether it need not grow for that.
  bool has_gap(size_t size_bytes) const;
  void give_back(size_t start, size_t size_bytes);

  size_t size_bytes() const { return size_bytes_; }

 private:
  std::map<size_t, size_t> gaps_;  // The size of each, by its start.
  size_t size_bytes_ = 0;
};

}  // namespace ingot
