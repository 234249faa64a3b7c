#pragma once

#include <string_view>

namespace ingot {

/// Keys with white space between them, in which a `*` at either end stands for anything.
class KeyList {
 public:
  constexpr KeyList(const char* keys = "") : keys_(keys) {}

  bool has(std::string_view key) const;

 private:
  std::string_view keys_;
};

}  // namespace ingot
