#include "spirv.h"

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace ingot::compiler {
namespace {

constexpr size_t header_words = 5;

constexpr uint32_t op_name = 5;
constexpr uint32_t op_member_name = 6;
constexpr uint32_t op_capability = 17;

constexpr uint32_t storage_16_bit_access = 4433;
constexpr uint32_t uniform_and_storage_16_bit_access = 4434;

}  // namespace

std::string for_every_driver(const std::string& spirv) {
  std::vector<uint32_t> words(spirv.size() / sizeof(uint32_t));
  std::memcpy(words.data(), spirv.data(), spirv.size());
  std::string kept = spirv.substr(0, header_words * sizeof(uint32_t));
  for (size_t at = header_words; at < words.size();) {
    const std::span instruction = std::span(words).subspan(at, words[at] >> 16);
    const uint32_t opcode = instruction[0] & 0xffff;
    at += instruction.size();
    // Mesa 22 takes structs with different names for different types, and then refuses a copy
    // between them, or crashes.
    if (opcode == op_name || opcode == op_member_name) continue;
    // No kernel has a uniform buffer, and Adreno has 16-bit values only in storage.
    if (opcode == op_capability && instruction[1] == uniform_and_storage_16_bit_access)
      instruction[1] = storage_16_bit_access;
    kept.append(reinterpret_cast<const char*>(instruction.data()), instruction.size_bytes());
  }
  return kept;
}

}  // namespace ingot::compiler
