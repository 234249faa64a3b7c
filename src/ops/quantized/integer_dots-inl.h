// Dot products of bytes, four to a 32-bit lane, in the way that suits each instruction set. Highway
// compiles this once for each, hence the toggling guard.
#if defined(INGOT_INTEGER_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_INTEGER_DOTS_INL
#undef INGOT_INTEGER_DOTS_INL
#else
#define INGOT_INTEGER_DOTS_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "core/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::blocks::HWY_NAMESPACE {

/// Makes the compiler assume that something reads and changes the array.
template <typename Array>
HWY_INLINE void keep_in_memory(Array& array) {
  asm("" : "+m"(array));
}

/// Stops the compiler from regrouping a chain of sums into a tree, which would not fit the
/// registers.
template <typename Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(vector.raw));
#endif
}

/// Asks for the bytes that lie `distance_bytes` beyond `BlockCount` blocks.
template <size_t BlockCount = 1, class Block>
HWY_INLINE void prefetch(const Block* first, size_t distance_bytes) {
  constexpr size_t cache_line_bytes = 64;
  for (size_t i = 0; i < BlockCount * sizeof(Block); i += cache_line_bytes) {
    hwy::Prefetch(reinterpret_cast<const std::byte*>(first) + distance_bytes + i);
  }
}

enum class DotInstruction : uint8_t {
  unsigned_pairs,  ///< x86 without VNNI: unsigned by signed bytes, two to a 16-bit lane.
  unsigned_quads,  ///< VNNI.
  signed_quads,    ///< NEON and the rest.
};

constexpr DotInstruction dot_instruction = !HWY_ARCH_X86 ? DotInstruction::signed_quads
                                           : HWY_TARGET <= HWY_AVX3_DL
                                               ? DotInstruction::unsigned_quads
                                               : DotInstruction::unsigned_pairs;

/// Sums products of `Block`'s weights and activations, in vectors of the bytes `D`.
template <class Block, class D>
struct Dots {
  using Signed = hn::RebindToSigned<D>;
  using Shorts = hn::Repartition<int16_t, D>;
  using Integers = hn::Repartition<int32_t, D>;

  static constexpr bool in_pairs = dot_instruction == DotInstruction::unsigned_pairs;
  /// Codes of 8 bits would overflow a pair, and do not fit a signed byte, so they lose their zero.
  static constexpr bool is_centred =
      Block::bits == 8 && dot_instruction != DotInstruction::unsigned_quads;
  /// What is left for the caller to subtract from each weight, in units of its scale.
  static constexpr int zero = is_centred ? 0 : Block::zero;
  static constexpr bool has_offsets = Block::has_minimum || zero != 0;

  /// How often `add` may be called on one partial sum.
  static constexpr size_t max_steps = !in_pairs ? 8 : Block::bits == 8 ? 1 : 128 >> Block::bits;
  using PartialTag = hwy::If<in_pairs, Shorts, Integers>;
  using Partial = hn::Vec<PartialTag>;

  static HWY_INLINE hn::Vec<D> weights(const Block& block, size_t column) {
    const hn::Vec<D> loaded = codes(D(), block, column);
    return is_centred ? hn::Xor(loaded, hn::Set(D(), 128)) : loaded;
  }

  /// Times a group's sum of activations, this is what its minimum and zero take off the product.
  static HWY_INLINE hn::Vec<GroupFloats<Block>> offsets(const Block& block, size_t first) {
    if constexpr (Block::has_minimum) return minimums(block, first);
    return hn::Mul(scales(block, first), hn::Set(GroupFloats<Block>(), zero));
  }

  static HWY_INLINE Partial add(Partial sum, hn::Vec<D> weight, hn::Vec<Signed> x) {
    const auto signed_weight = hn::BitCast(Signed(), weight);
    if constexpr (dot_instruction == DotInstruction::signed_quads) {
      return hn::SumOfMulQuadAccumulate(Integers(), signed_weight, x, sum);
    } else if constexpr (!in_pairs) {
      return hn::SumOfMulQuadAccumulate(Integers(), weight, x, sum);
    } else if constexpr (is_centred) {
      // The weight's sign moves to the activation, which is never -128.
      const auto size = hn::BitCast(D(), hn::Abs(signed_weight));
      const auto flipped = hn::IfNegativeThenNegOrUndefIfZero(signed_weight, x);
      return hn::Add(sum, hn::SatWidenMulPairwiseAdd(Shorts(), size, flipped));
    } else {
      return hn::Add(sum, hn::SatWidenMulPairwiseAdd(Shorts(), weight, x));
    }
  }

  static HWY_INLINE hn::Vec<Integers> finish(Partial sum) {
    if constexpr (in_pairs) {
      return hn::WidenMulPairwiseAdd(Integers(), sum, hn::Set(Shorts(), 1));
    } else {
      return sum;
    }
  }
};

}  // namespace ingot::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
