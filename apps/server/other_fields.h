#pragma once

#include <mutex>
#include <set>
#include <string>

#include "formats/json.h"

namespace ingot::server {

/// Decides on the fields of a request that no reader has looked up. Those known to change a reply
/// are refused unless they are idle, those known not to are passed, and the log names any other,
/// once.
class OtherFields {
 public:
  /// `body` is watched. Any thread may call this.
  void check(const JsonValue& body) const;

 private:
  mutable std::mutex mutex_;
  mutable std::set<std::string> named_;
};

}  // namespace ingot::server
