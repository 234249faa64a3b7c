#pragma once

// Hopper's own instructions: products by groups of four warps, and the copy engine with its
// barriers. A source that uses them has the target hopper.

#include <type_traits>

#include "ops/shared/tensor_cores.cuh"

constexpr uint warp_group_threads = 128;

/// Names an operand in shared memory: rows of 128 bytes from a boundary of 1,024, whose 16-byte
/// pieces are numbered by XOR with their row's place among eight. A transposed operand goes on
/// beyond its 64th column `panel_bytes` later.
__device__ inline uint describe_operand(const void* first, uint panel_bytes = 16) {
  return panel_bytes / 16 << 16 | (shared_address(first) & 0x3FFFF) / 16;
}

/// With the half that is always the same. Adding to the other moves on by 16 bytes.
__device__ inline uint64_t whole_description(uint operand) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | operand;
}

// clang-format off
#define INGOT_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define INGOT_NAMES_32 INGOT_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define INGOT_NAMES_64 INGOT_NAMES_32 \
  ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define INGOT_NAMES_128 INGOT_NAMES_64 \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define INGOT_NAMES_256 INGOT_NAMES_128 \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95" \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define INGOT_SUMS_8(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
#define INGOT_SUMS_16(j) INGOT_SUMS_8(j), INGOT_SUMS_8(j + 1)
#define INGOT_SUMS_32(j) INGOT_SUMS_16(j), INGOT_SUMS_16(j + 2)
#define INGOT_SUMS_64(j) INGOT_SUMS_32(j), INGOT_SUMS_32(j + 4)
#define INGOT_SUMS_128(j) INGOT_SUMS_64(j), INGOT_SUMS_64(j + 8)
#define INGOT_SUMS_256(j) INGOT_SUMS_128(j), INGOT_SUMS_128(j + 16)

#define INGOT_PRODUCT(n, types, operands, ...)                                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" INGOT_NAMES_##n "}, " operands \
               : INGOT_SUMS_##n(0) : __VA_ARGS__)

// For `n` columns, whose sums come before the operands numbered `a` to `e`.
#define INGOT_PRODUCTS(n, a, b, c, d, e)                                                         \
  template <typename Element, int Adds, int Transposes = 0, int TransposesLeft = 0>              \
  __device__ void start_product(float (&sums)[n / 8][4], uint first, uint second) {              \
    const uint64_t left = whole_description(first), right = whole_description(second);           \
    if constexpr (std::is_same_v<Element, fp8>) {                                                \
      INGOT_PRODUCT(n, "k32.f32.e4m3.e4m3", "%" #a ", %" #b ", %" #c ", 1, 1;",                  \
                    "l"(left), "l"(right), "n"(Adds));                                           \
    } else if constexpr (std::is_same_v<Element, f16>) {                                         \
      INGOT_PRODUCT(n, "k16.f32.f16.f16",                                                        \
                    "%" #a ", %" #b ", %" #c ", 1, 1, %" #e ", %" #d ";",                        \
                    "l"(left), "l"(right), "n"(Adds), "n"(Transposes), "n"(TransposesLeft));     \
    } else {                                                                                     \
      INGOT_PRODUCT(n, "k16.f32.bf16.bf16",                                                      \
                    "%" #a ", %" #b ", %" #c ", 1, 1, %" #e ", %" #d ";",                        \
                    "l"(left), "l"(right), "n"(Adds), "n"(Transposes), "n"(TransposesLeft));     \
    }                                                                                            \
  }                                                                                              \
  __device__ inline void start_weighing(float (&sums)[n / 8][4], const uint (&left)[4],          \
                                        uint second) {                                           \
    const uint64_t right = whole_description(second);                                            \
    INGOT_PRODUCT(n, "k16.f32.f16.f16",                                                          \
                  "{%" #a ", %" #b ", %" #c ", %" #d "}, %" #e ", 1, 1, 1, 1;",                  \
                  "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right));           \
  }
// clang-format on

// Each warp of a group has 16 rows of the sums, laid out as tensor_cores.cuh says.
// `start_product` takes 32 bytes from each row of both operands, or of one that it transposes, 16
// whole rows. So does `start_weighing`, which takes f16 weights from registers.
INGOT_PRODUCTS(16, 8, 9, 10, 11, 12)
INGOT_PRODUCTS(32, 16, 17, 18, 19, 20)
INGOT_PRODUCTS(64, 32, 33, 34, 35, 36)
INGOT_PRODUCTS(128, 64, 65, 66, 67, 68)
INGOT_PRODUCTS(256, 128, 129, 130, 131, 132)

/// Keeps the compiler from moving a use of the sums across the start or the end of a product.
template <uint Count>
__device__ void pin(float (&sums)[Count][4]) {
#pragma unroll
  for (uint j = 0; j < Count; ++j) asm volatile("" : INGOT_SUMS_8(j)::"memory");
}

/// Starts a batch of products into `sums`, which `start` queues.
template <typename Sums, typename Start>
__device__ void start_batch(Sums& sums, Start start) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all batches, after which `sums` may be used.
template <typename Sums>
__device__ void finish_products(Sums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

/// Waits for all batches but the latest.
__device__ inline void finish_earlier_products() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

/// Shows the writes in shared memory that this thread can see to products and to the copy engine.
__device__ inline void publish_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Each phase ends when it has had its arrivals, and the bytes that they announced.
class Barrier {
 public:
  __device__ void prepare(uint arrival_count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrival_count));
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arrive_announcing(uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void wait(uint phase) {
    for (uint has_ended = 0; has_ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
          "selp.u32 %0, 1, 0, p; }"
          : "=r"(has_ended)
          : "r"(address()), "r"(phase % 2)
          : "memory");
    }
  }
  __device__ uint address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

/// How long the last cache keeps what a copy has read.
__device__ inline uint64_t cache_policy(bool is_read_once) {
  uint64_t policy = 0;
  if (is_read_once) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  return policy;
}

/// The driver's description of kernels::Tiles.
template <typename Element>
struct alignas(64) Tiles {
  uint64_t opaque[16];

  __device__ void start_copy(void* room, uint byte, uint row, const Barrier& arrival,
                             uint64_t policy) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
        " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(room)),
        "l"(this), "r"(byte), "r"(row), "r"(arrival.address()), "l"(policy)
        : "memory");
  }

  __device__ void prefetch_description() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(this));
  }
};

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

/// Has the copy engine bring whole packs, and count their bytes at the barrier.
__device__ inline void start_long_copy(void* destination, const void* source, uint size_bytes,
                                       const Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(destination)),
      "l"(source), "r"(size_bytes), "r"(barrier.address())
      : "memory");
}

/// Goes round some stages.
struct Cursor {
  uint stage = 0;
  uint round = 0;

  __device__ void advance(uint stage_count) {
    if (++stage < stage_count) return;
    stage = 0;
    ++round;
  }
};
