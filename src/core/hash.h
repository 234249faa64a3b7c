#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ingot {

/// 64-bit FNV-1a. Unlike std::hash, it is the same in every build, so it may be stored.
constexpr uint64_t stable_hash(std::span<const std::byte> bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint64_t>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace ingot
