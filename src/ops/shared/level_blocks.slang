// The part of quantized.slang with the formats in which a nibble picks one of 16 levels.

// The levels' codes, a byte each.
static const uint4 non_linear_codes = uint4(0x3F2D1801, 0x766A5D4F, 0xA6998D81, 0xF1D9C5B5);
static const uint4 fp4_codes = uint4(0x13121110, 0x1C181614, 0x0D0E0F10, 0x04080A0C);

/// The codes that the low and the high nibbles of some bytes pick.
struct Picked {
  uint4 low;
  uint4 high;

#ifdef TARGET_CUDA
  /// For the first four nibbles. The instruction picks among eight bytes.
  static uint pick(uint4 codes, uint nibbles) {
    return pick_bytes(pick_bytes(codes.x, codes.y, nibbles), pick_bytes(codes.z, codes.w, nibbles),
                      nibbles >> 1 & 0x4444 | 0x3210);
  }

  __init(uint4 codes, uint4 words) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const uint first = pick(codes, words[i]);
      const uint second = pick(codes, words[i] >> 16);
      low[i] = pick_bytes(first, second, 0x6420);
      high[i] = pick_bytes(first, second, 0x7531);
    }
  }
#else
  /// In each byte, one or the other as its lowest bit in `choices` says.
  static uint4 either(uint4 choices, uint4 if_clear, uint4 if_set) {
    return if_clear ^ (if_clear ^ if_set) & (choices & 0x01010101) * 0xFF;
  }

  static uint4 one_of_four(uint4 choices, uint word) {
    const uint4 codes = (uint4(word) >> uint4(0, 8, 16, 24) & 0xFF) * 0x01010101;
    return either(choices >> 1, either(choices, codes.x, codes.y), either(choices, codes.z, codes.w));
  }

  static uint4 pick(uint4 codes, uint4 nibbles) {
    return either(nibbles >> 3,
                  either(nibbles >> 2, one_of_four(nibbles, codes.x), one_of_four(nibbles, codes.y)),
                  either(nibbles >> 2, one_of_four(nibbles, codes.z), one_of_four(nibbles, codes.w)));
  }

  __init(uint4 codes, uint4 words) {
    low = pick(codes, words);
    high = pick(codes, words >> 4);
  }
#endif
}

/// A scale of `scale_bytes`, and 32 nibbles.
Words fetch_small_block<E : IElement>(Input<E> weights, uint block, uint scale_bytes) {
  return {weights.quad((block + scale_bytes) & ~3u), uint4(weights.word_around(block)), uint4(0),
          uint2(weights.word_around(block + scale_bytes + 15))};
}

struct iq4_nl : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 32;
  static const uint block_bytes = 18;
  static const uint zero = 128;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return fetch_small_block(weights, block, 2);
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const Picked codes =
        Picked(non_linear_codes, funnel_quad(words.first, words.last.x, lead_bits(block + 2)));
    return neighbours(0, codes.low, codes.high, half_in(words.second.x, block));
  }
}

struct iq4_xs : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 136;
  static const uint zero = 128;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    const uint nibbles = block + 8 + 16 * index;
    return {uint4(weights.aligned_pair(nibbles), weights.aligned_pair(nibbles + 8)), uint4(0),
            uint4(0), weights.aligned_pair(block)};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint multiple = words.last.y >> 4 * index & 15 | words.last.x >> (12 + 2 * index) & 0x30;
    const Picked codes = Picked(non_linear_codes, words.first);
    return neighbours(index, codes.low, codes.high,
                      low_half(words.last.x) * (float(multiple) - 32.0));
  }
}

struct mxfp4 : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 32;
  static const uint block_bytes = 17;
  static const uint zero = 16;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return fetch_small_block(weights, block, 1);
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const Picked codes =
        Picked(fp4_codes, funnel_quad(words.first, words.last.x, lead_bits(block + 1)));
    // The two least scales are subnormal, and count as 0.
    const float scale = asfloat((max(byte_in(words.second.x, block), 1) - 1) << 23);
    return neighbours(0, codes.low, codes.high, scale);
  }
}

struct nvfp4 : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 64;
  static const uint block_bytes = 36;
  static const uint zero = 16;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {weights.quad(block + 4 + 16 * index), uint4(0), uint4(0), uint2(weights.word(block))};
  }

  static float scale_of(uint byte) {
    const uint exponent = byte >> 3 & 15;
    const uint whole = exponent == 0 ? byte & 7 : (8 + (byte & 7)) << (exponent - 1);
    return byte == 0x7F ? 0.0 : float(whole) * (1.0 / 1024.0);
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const Picked codes = Picked(fp4_codes, words.first);
    return neighbours(index, uint4(codes.low.xy, codes.high.xy), uint4(codes.low.zw, codes.high.zw),
                      float2(scale_of(byte_in(words.last.x, 2 * index)),
                             scale_of(byte_in(words.last.x, 2 * index + 1))));
  }
}
