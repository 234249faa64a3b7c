// What GGUF's block formats have in common. core/block_format.h describes them.
//
// A thread takes a unit of 32 weights with `weights.unit(grid, row_start, index)`. Neighbouring
// units lie in neighbouring bytes, and no load leaves the 32-bit words that the unit's block touches.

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
  uint2 last = 0;
}

interface IQuantized : IElement {
  static const uint block_length;
  static const uint block_bytes;
  static const uint zero;
  /// If not, every run's `minimum` is 0.
  static const bool has_minimum;

  /// Those of unit `index` of the block at the address `block`.
  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index);
  /// With columns counted from that block. `grid` is the format's own, if it has one.
  static Unit decode(Words words, uint block, uint index, Input<i32> grid);
}

/// A unit that may still be on its way: nothing waits for it until `unit`.
struct FetchedUnit<Format : IQuantized> {
  static const uint units_per_block = Format.block_length / unit_length;

  Words words = Words();
  uint address = 0;
  uint index = 0;

  Unit unit(Input<i32> grid) {
    Unit result = Format.decode(words, address, index % units_per_block, grid);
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

  Unit unit(Input<i32> grid, uint row_start, uint index) {
    return fetch(row_start, index).unit(grid);
  }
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
  uint2 aligned_pair(uint address) { return *(uint2*)(boundary() + address); }
  uint4 aligned_quad(uint address) { return *(uint4*)(boundary() + address); }
}

float low_half(uint word) { __intrinsic_asm "widen_f16($0)"; }
uint funnel(uint low, uint high, uint shift) { __intrinsic_asm "__funnelshift_r($0, $1, $2)"; }

#else

extension<E : IElement> Input<E> {
  uint first_address() { return offset; }
#ifdef TARGET_SPIRV
  uint word(uint address) { return data.Load<uint>(address); }
  uint2 aligned_pair(uint address) { return data.LoadAligned<uint2>(address); }
  uint4 aligned_quad(uint address) { return data.LoadAligned<uint4>(address); }
#else
  uint word(uint address) { return bit_cast<uint>(data[address / 4]); }
  uint2 aligned_pair(uint address) { return uint2(word(address), word(address + 4)); }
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

uint funnel(uint low, uint high, uint shift) { return low >> shift | high << 8 << (24 - shift); }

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

  /// The words around four bytes, and around eight, at an even address.
  uint2 around_four(uint address) { return uint2(word_around(address), word_around(address + 2)); }
  uint3 around_eight(uint address) {
    return uint3(word_around(address), word_around(address + 4), word_around(address + 6));
  }
}

/// From the word around an even address, and any address.
float half_in(uint word, uint address) { return low_half(word >> lead_bits(address)); }
int signed_byte_in(uint word, uint address) { return int(word << (24 - lead_bits(address))) >> 24; }

uint byte_in(uint word, uint address) { return word >> lead_bits(address) & 0xFF; }

uint four_in(uint2 words, uint address) { return funnel(words.x, words.y, lead_bits(address)); }
uint2 eight_in(uint3 words, uint address) {
  return uint2(four_in(words.xy, address), four_in(words.yz, address));
}

/// Each of the low 16 bits as bit `place` of a byte of its own.
uint4 spread_bits(uint bits, uint place) {
  return (uint4(bits) >> uint4(0, 4, 8, 12) & 15) * (0x00204081 << place) & 0x01010101 << place;
}

/// A unit of 32 neighbours.
Unit neighbours(uint index, uint4 first, uint4 second, float2 scales) {
  return Unit(Run(unit_length * index, first, scales.x, 0.0),
              Run(unit_length * index + run_length, second, scales.y, 0.0));
}

uint4 low_nibbles(uint4 words) { return words & 0x0F0F0F0F; }
uint4 high_nibbles(uint4 words) { return words >> 4 & 0x0F0F0F0F; }
