#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

// Intel's matrix unit, which has eight tiles of up to 16 rows of 64 bytes.

namespace ingot::amx {

constexpr size_t max_rows = 16;
constexpr size_t max_row_bytes = 64;

/// Whether the processor multiplies tiles of bytes, the system grants their registers, and
/// INGOT_AMX is not 0.
bool is_granted();

/// What LDTILECFG reads.
struct alignas(64) Config {
  uint8_t palette = 1;
  std::array<uint8_t, 15> unused{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};

template <int Number>
using Tile = std::integral_constant<int, Number>;

/// The instructions, for a test to emulate on a processor that lacks them.
class StandIn {
 public:
  virtual ~StandIn() = default;

  virtual void configure(const Config& config) = 0;
  virtual void release() = 0;
  virtual void clear(int tile) = 0;
  virtual void load(int tile, const void* first, size_t stride_bytes) = 0;
  virtual void store(int tile, void* first, size_t stride_bytes) = 0;
  /// TDPBSUD: word n of row m of `sums` gains, for each k, the dot product of the four signed bytes
  /// of word k in row m of `a` with the unsigned ones of word n in row k of `b`.
  virtual void multiply(int sums, int a, int b) = 0;
};

#ifdef __x86_64__
/// The instructions themselves. GCC's intrinsics do not tell it which memory they touch.
struct Unit {
  static void configure(const Config& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int Number>
  static void clear(Tile<Number>) {
    asm volatile("tilezero %%tmm%c0" : : "i"(Number));
  }
  template <int Number>
  static void load(Tile<Number>, const void* first, size_t stride_bytes) {
    asm volatile("tileloadd (%0,%1), %%tmm%c2"
                 :
                 : "r"(first), "r"(stride_bytes), "i"(Number)
                 : "memory");
  }
  template <int Number>
  static void store(Tile<Number>, void* first, size_t stride_bytes) {
    asm volatile("tilestored %%tmm%c2, (%0,%1)"
                 :
                 : "r"(first), "r"(stride_bytes), "i"(Number)
                 : "memory");
  }
  template <int Sums, int A, int B>
  static void multiply(Tile<Sums>, Tile<A>, Tile<B>) {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }
};
#endif

}  // namespace ingot::amx
