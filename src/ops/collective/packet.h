#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "core/error.h"

namespace ingot {

/// Values on their way to another process of the same program, which takes them in the same order.
class Packet {
 public:
  Packet() = default;
  explicit Packet(std::string bytes) : bytes_(std::move(bytes)) {}

  const std::string& bytes() const { return bytes_; }

  /// Each is plain data, or a string or vector of such.
  template <typename... Values>
  Packet& put(const Values&... values) {
    (put_one(values), ...);
    return *this;
  }

  template <typename... Values>
  void take(Values&... values) {
    (take_one(values), ...);
  }

  template <typename Value>
  Value take() {
    Value value{};
    take_one(value);
    return value;
  }

 private:
  template <typename Value>
  void put_one(const Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      put_one(value.size());
      for (const auto& element : value) put_one(element);
    }
  }

  template <typename Value>
  void take_one(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      if (sizeof value > bytes_.size() - taken_bytes_) fail("the processes run different programs");
      std::memcpy(static_cast<void*>(&value), &bytes_[taken_bytes_], sizeof value);
      taken_bytes_ += sizeof value;
    } else {
      value.resize(take<size_t>());
      for (auto& element : value) take_one(element);
    }
  }

  std::string bytes_;
  size_t taken_bytes_ = 0;
};

}  // namespace ingot
