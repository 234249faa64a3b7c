// The part of quantized.slang with the formats that store their codes.

struct q8_0 : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 32;
  static const uint block_bytes = 34;
  static const uint zero = 128;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {weights.quad((block + 2) & ~3u), weights.quad((block + 18) & ~3u),
            uint4(weights.word_around(block)), uint2(weights.word_around(block + 32))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const float scale = half_in(words.third.x, block);
    const uint shift = lead_bits(block + 2);
    return Unit(Run(0, funnel_quad(words.first, words.second.x, shift) ^ 0x80808080, scale, 0.0),
                Run(16, funnel_quad(words.second, words.last.x, shift) ^ 0x80808080, scale, 0.0));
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
            uint4(0), uint2(weights.word_around(end - 2))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint shift = has_offset ? 0 : lead_bits(block + 2);
    const float scale = half_in(words.second.x, has_offset ? 0 : block);
    const float minimum = has_offset ? -low_half(words.second.x >> 16) : 0.0;
    const uint4 nibbles = funnel_quad(words.first, words.last.x, shift);
    uint fifth = 0;
    if (bits == 5) fifth = has_offset ? words.second.z : funnel(words.second.y, words.second.z, shift);
    return Unit(Run(0, low_nibbles(nibbles) | spread_bits(fifth, 4), scale, minimum),
                Run(16, high_nibbles(nibbles) | spread_bits(fifth >> 16, 4), scale, minimum));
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

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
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
            uint2(weights.word_around(block + 208))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint4 nibbles = funnel_quad(words.first, words.third.x, lead_bits(block));
    const uint4 tops = funnel_quad(words.second, words.third.y, lead_bits(block)) >> (index & 2);
    const uint group = index + (index & 4);
    const float step = half_in(words.last.x, block);
    return Unit(Run(16 * group, low_nibbles(nibbles) | tops << 4 & 0x30303030,
                    step * float(signed_byte_in(words.third.z, block + group)), 0.0),
                Run(16 * group + 64, high_nibbles(nibbles) | tops & 0x30303030,
                    step * float(signed_byte_in(words.third.w, block + group)), 0.0));
  }
}

/// Where a byte has two bits of each of four codes, a unit takes half of the bits of 16 bytes.
struct PairUnit {
  uint byte;
  uint shift;
  uint column;  ///< Of the first run. The second is 32 further.

  __init(uint index) {
    byte = 8 * (index & 4) + 16 * (index & 1);
    shift = 2 * (index & 2);
    column = 32 * (index & 6) + 16 * (index & 1);
  }

  Unit unit(uint4 pairs, float2 scales, float2 minimums = 0.0) {
    return Unit(Run(column, pairs >> shift & 0x03030303, scales.x, minimums.x),
                Run(column + 32, pairs >> (shift + 2) & 0x03030303, scales.y, minimums.y));
  }
}

struct q2_k : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 84;
  static const uint zero = 0;
  static const bool has_minimum = true;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {weights.quad(block + 16 + PairUnit(index).byte),
            uint4(weights.word(block + 2 * (index & 6))), uint4(0), uint2(weights.word(block + 80))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint2 factors = uint2(words.second.x, words.second.x >> 16) >> 8 * (index & 1);
    return PairUnit(index).unit(words.first, low_half(words.last.x) * float2(factors & 15),
                                low_half(words.last.x >> 16) * float2(factors >> 4 & 15));
  }
}

struct q3_k : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 110;
  static const uint zero = 4;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    const uint thirds = block + 16 * (index & 1);
    const uint pairs = block + 32 + PairUnit(index).byte;
    const uint lows = block + 96 + 2 * (index & 2) + (index & 1);
    return {weights.quad(pairs & ~3u), weights.quad(thirds & ~3u),
            uint4(weights.word_around(pairs + 14), weights.word_around(thirds + 14),
                  weights.word_around(lows), weights.word_around(lows + 2)),
            uint2(weights.word_around(block + 104), weights.word_around(block + 108))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint shift = lead_bits(block);
    const uint2 places = uint2(0, 16) + 8 * (index & 1);
    const uint2 lows = words.third.zw >> ((places + shift) % 32 + (index & 4)) & 15;
    const uint tops = four_in(words.last, block);
    const uint2 multiples = lows | (uint2(tops) >> (places + (index & 6)) & 3) << 4;
    Unit unit = PairUnit(index).unit(funnel_quad(words.first, words.third.x, shift),
                                     half_in(words.last.y, block) * (float2(multiples) - 32.0));
    const uint4 thirds = funnel_quad(words.second, words.third.y, shift) >> (index & 6);
    unit.first.bytes |= thirds << 2 & 0x04040404;
    unit.second.bytes |= thirds << 1 & 0x04040404;
    return unit;
  }
}

struct tq2_0 : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 66;
  static const uint zero = 1;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    const uint pairs = block + PairUnit(index).byte;
    return {weights.quad(pairs & ~3u), uint4(weights.word_around(pairs + 14)), uint4(0),
            uint2(weights.word_around(block + 64))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    return PairUnit(index).unit(funnel_quad(words.first, words.second.x, lead_bits(block)),
                                half_in(words.last.x, block));
  }
}

/// The first five units are a digit each of the wide bytes, and the others two of the narrow ones.
struct tq1_0 : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 54;
  static const uint zero = 1;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    const uint first = block + (index < 5 ? 0 : 32);
    const uint second = block + (index < 5 ? 16 : 32);
    return {weights.quad(first & ~3u), weights.quad(second & ~3u),
            uint4(weights.word_around(first + 14), weights.word_around(second + 14),
                  weights.word_around(block + 48), 0),
            uint2(weights.word_around(block + 52))};
  }

  /// Of each byte, after a multiplication has shifted out the digits before it.
  static uint4 digits(uint4 words, uint4 powers) {
    const uint4 even = ((words & 0x00FF00FF) * powers & 0x00FF00FF) * 3;
    const uint4 odd = ((words >> 8 & 0x00FF00FF) * powers & 0x00FF00FF) * 3;
    return even >> 8 & 0x00030003 | odd & 0x03000300;
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint shift = lead_bits(block);
    const uint place = index < 5 ? index : 2 * (index - 5);
    const uint power = place == 4 ? 81 : 0x1B090301 >> 8 * place & 0xFF;
    uint4 second = funnel_quad(words.second, words.third.y, shift);
    uint4 second_powers = index < 5 ? power : 3 * power;
    if (index == 7) {
      second = funnel(words.third.z, words.last.x, shift);
      second_powers = uint4(1, 3, 9, 27);
    }
    return neighbours(index, digits(funnel_quad(words.first, words.third.x, shift), power),
                      digits(second, second_powers), half_in(words.last.x, block));
  }
}
