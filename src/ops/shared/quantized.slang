// GGUF's block formats, named as the host's DType names them. core/blocks.h has their layouts.
//
// A thread takes a unit of 32 weights with `weights.unit(row_start, index)`. Neighbouring units lie
// in neighbouring bytes, and no load leaves the 32-bit words that the unit's block touches.

__exported import memory;

static const uint unit_length = 32;
static const uint run_length = 16;

/// Neighbouring weights, each `scale * (its byte - zero) - minimum` with the format's `zero`.
struct Run {
  uint column;  ///< Of the first, in the row.
  uint4 bytes;  ///< Unsigned; the lowest of `x` is the first.
  float scale;
  float minimum;
}

struct Unit {
  Run first;
  Run second;
}

/// The words that hold a unit, as its format likes to keep them.
struct Words {
  uint4 first = 0;
  uint4 second = 0;
  uint4 third = 0;
  uint last = 0;
}

interface IQuantized : IElement {
  static const uint block_length;
  static const uint block_bytes;
  static const uint zero;
  /// If not, every run's `minimum` is 0.
  static const bool has_minimum;

  /// Those of unit `index` of the block at the address `block`.
  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index);
  /// With columns counted from that block.
  static Unit decode(Words words, uint block, uint index);
}

/// A unit that may still be on its way: nothing waits for it until `unit`.
struct FetchedUnit<Format : IQuantized> {
  static const uint units_per_block = Format.block_length / unit_length;

  Words words = Words();
  uint address = 0;
  uint index = 0;

  Unit unit() {
    Unit result = Format.decode(words, address, index % units_per_block);
    result.first.column += index / units_per_block * Format.block_length;
    result.second.column += index / units_per_block * Format.block_length;
    return result;
  }
}

extension<Format : IQuantized> Input<Format> {
  /// `row_start` counts bytes from the tensor's first.
  FetchedUnit<Format> fetch(uint row_start, uint index) {
    const uint units_per_block = Format.block_length / unit_length;
    const uint address = first_address() + row_start + index / units_per_block * Format.block_bytes;
    return {Format.fetch(this, address, index % units_per_block), address, index};
  }

  Unit unit(uint row_start, uint index) { return fetch(row_start, index).unit(); }
}

uint bytes_per_row<Format : IQuantized>(uint width) {
  return width / Format.block_length * Format.block_bytes;
}

#ifdef TARGET_CUDA
uint pick_bytes(uint low, uint high, uint selector) { __intrinsic_asm "__byte_perm($0, $1, $2)"; }
#endif

/// The four bytes of one of a run's words, less the format's `zero`.
float4 centred<Format : IQuantized>(uint word) {
  // Under the exponent of 2^23 a byte is a float, without the slow conversion instruction.
#ifdef TARGET_CUDA
  const uint4 raised = uint4(pick_bytes(word, 0x4B000000, 0x7440), pick_bytes(word, 0x4B000000, 0x7441),
                             pick_bytes(word, 0x4B000000, 0x7442), pick_bytes(word, 0x4B000000, 0x7443));
#else
  const uint4 raised = (uint4(word) >> uint4(0, 8, 16, 24)) & 0xFF | 0x4B000000;
#endif
  return asfloat(raised) - float(0x800000 + Format.zero);
}

/// The weights of two of a run's words.
Pack weights_of<Format : IQuantized>(Run run, uint2 words) {
  return Pack(centred<Format>(words.x), centred<Format>(words.y)) * run.scale - run.minimum;
}

// Addresses count bytes from a 16-byte boundary at or before the tensor's first.

#if defined(TARGET_CUDA)

extension<E : IElement> Input<E> {
  uint first_address() { return uint(uint64_t(data)) & 15; }
  // Slang subtracts from a pointer by adding the negation, so that must be signed.
  uint8_t* boundary() { return (uint8_t*)data + -int(first_address()); }
  uint word(uint address) { return *(uint*)(boundary() + address); }
  uint4 aligned_quad(uint address) { return *(uint4*)(boundary() + address); }
}

float low_half(uint word) { __intrinsic_asm "widen_f16($0)"; }
uint funnel(uint low, uint high, uint shift) { __intrinsic_asm "__funnelshift_r($0, $1, $2)"; }

#else

extension<E : IElement> Input<E> {
  uint first_address() { return offset; }
#ifdef TARGET_SPIRV
  uint word(uint address) { return data.Load<uint>(address); }
  uint4 aligned_quad(uint address) { return data.LoadAligned<uint4>(address); }
#else
  uint word(uint address) { return bit_cast<uint>(data[address / 4]); }
  uint4 aligned_quad(uint address) { return quad(address); }
#endif
}

#ifdef TARGET_SPIRV
/// Slang's `f16tof32` would need 16-bit types.
float low_half(uint word) {
  const float2 halves = spirv_asm { OpExtInst $$float2 result glsl450 UnpackHalf2x16 $word };
  return halves.x;
}
#else
float low_half(uint word) { return f16tof32(word); }
#endif

/// For a `shift` of 0 or 16.
uint funnel(uint low, uint high, uint shift) { return low >> shift | high << 16 << (16 - shift); }

#endif

uint4 funnel_quad(uint4 words, uint next, uint shift) {
  return uint4(funnel(words.x, words.y, shift), funnel(words.y, words.z, shift),
               funnel(words.z, words.w, shift), funnel(words.w, next, shift));
}

/// The bits by which an address lies past the start of its word.
uint lead_bits(uint address) { return address % 4 * 8; }

extension<E : IElement> Input<E> {
  uint word_around(uint address) { return word(address & ~3u); }

  uint4 quad(uint address) {
    return uint4(word(address), word(address + 4), word(address + 8), word(address + 12));
  }
}

/// From the word around an even address, and any address.
float half_in(uint word, uint address) { return low_half(word >> lead_bits(address)); }
int signed_byte_in(uint word, uint address) { return int(word << (24 - lead_bits(address))) >> 24; }

uint4 low_nibbles(uint4 words) { return words & 0x0F0F0F0F; }
uint4 high_nibbles(uint4 words) { return words >> 4 & 0x0F0F0F0F; }

/// Each of the low 16 bits as bit 4 of a byte of its own.
uint4 spread_fifth_bits(uint bits) {
  return ((uint4(bits) >> uint4(0, 4, 8, 12) & 15) * 0x02040810) & 0x10101010;
}

// An `Input` of blocks is one of words whose offset counts bytes.
#define STORED_AS_WORDS                                        \
  typealias Stored = uint;                                     \
  static const uint size_bytes = 1;                            \
  static float widen(uint stored) { return asfloat(stored); }  \
  static uint narrow(float value) { return asuint(value); }

struct q8_0 : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 32;
  static const uint block_bytes = 34;
  static const uint zero = 128;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {weights.quad((block + 2) & ~3u), weights.quad((block + 18) & ~3u),
            uint4(weights.word_around(block)), weights.word_around(block + 32)};
  }

  static Unit decode(Words words, uint block, uint index) {
    const float scale = half_in(words.third.x, block);
    const uint shift = lead_bits(block + 2);
    return Unit(Run(0, funnel_quad(words.first, words.second.x, shift) ^ 0x80808080, scale, 0.0),
                Run(16, funnel_quad(words.second, words.last, shift) ^ 0x80808080, scale, 0.0));
  }
}

/// Blocks with an offset are whole words, and the others lie at any even address.
struct SmallBlocks<let bits : uint, let has_offset : bool> : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 32;
  static const uint block_bytes = (has_offset ? 4 : 2) + 4 * bits;
  static const uint zero = has_offset ? 0 : 1 << (bits - 1);
  static const bool has_minimum = has_offset;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    const uint end = block + block_bytes;
    return {weights.quad((end - 16) & ~3u),
            uint4(weights.word_around(block), weights.word_around(block + 2),
                  weights.word_around(block + 4), 0),
            uint4(0), weights.word_around(end - 2)};
  }

  static Unit decode(Words words, uint block, uint index) {
    const uint shift = has_offset ? 0 : lead_bits(block + 2);
    const float scale = half_in(words.second.x, has_offset ? 0 : block);
    const float minimum = has_offset ? -low_half(words.second.x >> 16) : 0.0;
    const uint4 nibbles = funnel_quad(words.first, words.last, shift);
    uint fifth = 0;
    if (bits == 5) fifth = has_offset ? words.second.z : funnel(words.second.y, words.second.z, shift);
    return Unit(Run(0, low_nibbles(nibbles) | spread_fifth_bits(fifth), scale, minimum),
                Run(16, high_nibbles(nibbles) | spread_fifth_bits(fifth >> 16), scale, minimum));
  }
}

typealias q4_0 = SmallBlocks<4, false>;
typealias q4_1 = SmallBlocks<4, true>;
typealias q5_0 = SmallBlocks<5, false>;
typealias q5_1 = SmallBlocks<5, true>;

/// A unit is half of each of two neighbouring groups of 32.
struct LargeBlocks<let bits : uint> : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 16 + 32 * bits;
  static const uint zero = 0;
  static const bool has_minimum = true;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    Words words = {weights.aligned_quad(block),
                   weights.aligned_quad(block + block_bytes - 128 + 16 * index)};
    if (bits == 5) words.third = weights.aligned_quad(block + 16 + 16 * (index & 1));
    return words;
  }

  static Unit decode(Words words, uint block, uint index) {
    const uint4 header = words.first;
    const uint4 nibbles = words.second;
    const uint4 fifth = words.third >> (index & 6);

    // Four groups' scales in x and their minimums in y, a byte each.
    const uint2 early = header.yz & 0x3F3F3F3F;
    const uint2 late = uint2(header.w, header.w >> 4) & 0x0F0F0F0F | header.yz >> 2 & 0x30303030;
    const uint2 pair = select(bool2(index < 4), early, late) >> (index & 2) * 8;
    const float2 steps = float2(low_half(header.x), low_half(header.x >> 16));
    const float2 first = steps * float2(pair & 0xFF);
    const float2 second = steps * float2(pair >> 8 & 0xFF);

    const uint column = 32 * (index & 6) + 16 * (index & 1);
    return Unit(
        Run(column, low_nibbles(nibbles) | fifth << 4 & 0x10101010, first.x, first.y),
        Run(column + 32, high_nibbles(nibbles) | fifth << 3 & 0x10101010, second.x, second.y));
  }
}

typealias q4_k = LargeBlocks<4>;
typealias q5_k = LargeBlocks<5>;

struct q6_k : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 210;
  static const uint zero = 32;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    const uint nibbles = block + 16 * index;
    const uint tops = block + 128 + 8 * (index & 4) + 16 * (index & 1);
    const uint scales = block + 192 + index + (index & 4);
    return {weights.quad(nibbles & ~3u), weights.quad(tops & ~3u),
            uint4(weights.word_around(nibbles + 14), weights.word_around(tops + 14),
                  weights.word_around(scales), weights.word_around(scales + 4)),
            weights.word_around(block + 208)};
  }

  static Unit decode(Words words, uint block, uint index) {
    const uint4 nibbles = funnel_quad(words.first, words.third.x, lead_bits(block));
    const uint4 tops = funnel_quad(words.second, words.third.y, lead_bits(block)) >> (index & 2);
    const uint group = index + (index & 4);
    const float step = half_in(words.last, block);
    return Unit(Run(16 * group, low_nibbles(nibbles) | tops << 4 & 0x30303030,
                    step * float(signed_byte_in(words.third.z, block + group)), 0.0),
                Run(16 * group + 64, high_nibbles(nibbles) | tops & 0x30303030,
                    step * float(signed_byte_in(words.third.w, block + group)), 0.0));
  }
}
