#pragma once

#include <mutex>
#include <set>
#include <span>
#include <string>

#include "formats/json.h"

namespace ingot::server {

/// Decides on the fields of a request that no reader has looked up. Those known to change a reply
/// are refused unless they are idle, those known not to are passed, and the log names any other,
/// once.
class OtherFields {
 public:
  /// `body` is watched, and keys that start with one of `read_whole` have been read. Any thread may
  /// call this.
  void check(const JsonValue& body, std::span<const std::string> read_whole) const;

 private:
  mutable std::mutex mutex_;
  mutable std::set<std::string> named_;
};

}  // namespace ingot::server
