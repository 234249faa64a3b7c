#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "core/error.h"
#include "formats/file.h"
#include "ingot/dtype.h"

// What reading and writing GGUF have in common.

namespace ingot {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::string_view gguf_magic = "GGUF";
constexpr uint64_t gguf_default_alignment = 32;

constexpr uint64_t padding_after(uint64_t size_bytes, uint64_t alignment) {
  return (alignment - size_bytes % alignment) % alignment;
}

struct GgufTensorType {
  uint32_t number;
  std::string_view name;
  std::optional<DType> dtype;
};

constexpr auto gguf_tensor_types = std::to_array<GgufTensorType>({
    {0, "F32", DType::f32},
    {1, "F16", DType::f16},
    {2, "Q4_0", DType::q4_0},
    {3, "Q4_1", DType::q4_1},
    {6, "Q5_0", DType::q5_0},
    {7, "Q5_1", DType::q5_1},
    {8, "Q8_0", DType::q8_0},
    {9, "Q8_1"},
    {10, "Q2_K", DType::q2_k},
    {11, "Q3_K", DType::q3_k},
    {12, "Q4_K", DType::q4_k},
    {13, "Q5_K", DType::q5_k},
    {14, "Q6_K", DType::q6_k},
    {15, "Q8_K"},
    {16, "IQ2_XXS", DType::iq2_xxs},
    {17, "IQ2_XS", DType::iq2_xs},
    {18, "IQ3_XXS", DType::iq3_xxs},
    {19, "IQ1_S", DType::iq1_s},
    {20, "IQ4_NL", DType::iq4_nl},
    {21, "IQ3_S", DType::iq3_s},
    {22, "IQ2_S", DType::iq2_s},
    {23, "IQ4_XS", DType::iq4_xs},
    {24, "I8"},
    {25, "I16"},
    {26, "I32"},
    {27, "I64"},
    {28, "F64"},
    {29, "IQ1_M", DType::iq1_m},
    {30, "BF16", DType::bf16},
    {34, "TQ1_0", DType::tq1_0},
    {35, "TQ2_0", DType::tq2_0},
    {39, "MXFP4", DType::mxfp4},
    {40, "NVFP4", DType::nvfp4},
    {41, "Q1_0"},
});

/// Takes values from the front of a file's bytes, and never reads past their end.
class GgufReader {
 public:
  GgufReader(std::string_view source, Bytes bytes) : source_(source), rest_(bytes) {}
  /// Fetches a remote file as it is read.
  GgufReader(std::string_view source, const MappedFile& file)
      : source_(source), rest_(file.bytes()), remote_(file.is_remote() ? &file : nullptr) {
    fetch_ahead();
  }

  std::string_view source() const { return source_; }
  Bytes rest() const { return rest_; }

  Bytes take(uint64_t count, size_t item_bytes = 1) {
    if (count > rest_.size() / item_bytes) {
      fail("{} is truncated: it ends inside its header. Copy or download it again.", source_);
    }
    const Bytes taken = rest_.first(static_cast<size_t>(count) * item_bytes);
    rest_ = rest_.subspan(taken.size());
    fetch_ahead();
    return taken;
  }

  template <typename Number>
  Number read() {
    Number value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  uint64_t read_count(std::string_view what, uint64_t most) {
    const auto count = read<uint64_t>();
    if (count > most) fail("{} is damaged: {} is {}; the limit is {}", source_, what, count, most);
    return count;
  }

  std::string_view read_text() { return text_of(take(read<uint64_t>())); }

  std::string_view read_name() { return text_of(take(read_count("a name's length", 65'535))); }

 private:
  /// A header does not say how long it is, so it is fetched in steps that grow.
  void fetch_ahead() {
    // Longer steps need fewer requests, and the last reaches further into the weights.
    constexpr size_t least_step_bytes = size_t{16} << 10;
    constexpr size_t most_step_bytes = size_t{1} << 20;
    if (remote_ == nullptr) return;
    const Bytes all = remote_->bytes();
    const size_t taken_bytes = all.size() - rest_.size();
    if (taken_bytes < fetched_bytes_) return;
    const size_t step = std::clamp(taken_bytes, least_step_bytes, most_step_bytes);
    const size_t end = std::min(taken_bytes + step, all.size());
    remote_->fetch(all.subspan(fetched_bytes_, end - fetched_bytes_));
    fetched_bytes_ = end;
  }

  std::string_view source_;
  Bytes rest_;
  const MappedFile* remote_ = nullptr;
  size_t fetched_bytes_ = 0;
};

}  // namespace ingot
