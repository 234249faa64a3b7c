// The part of quantized.slang with the formats that pick several weights at once from a grid.

uint4 bytes_of(uint word) { return uint4(word) >> uint4(0, 8, 16, 24) & 0xFF; }

/// A run's bytes, from two points of eight weights, or from four of four.
uint4 points_of(Input<i32> grid, uint2 points) {
  return uint4(grid.aligned_pair(8 * points.x), grid.aligned_pair(8 * points.y));
}
uint4 points_of(Input<i32> grid, uint4 points) {
  return uint4(grid.stored(points.x), grid.stored(points.y), grid.stored(points.z),
               grid.stored(points.w));
}

/// Bit i of `signs` makes weight i of the unit negative.
Unit signed_unit(uint index, uint zero, uint4 first, uint4 second, uint signs, float2 scales) {
  const uint4 first_mask = spread_bits(signs, 0) * 0xFF;
  const uint4 second_mask = spread_bits(signs >> 16, 0) * 0xFF;
  return neighbours(index, zero * 0x01010101 + first - 2 * (first & first_mask),
                    zero * 0x01010101 + second - 2 * (second & second_mask), scales);
}

/// Joins four runs of seven signs. The eighth of each makes an even number of them negative.
uint completed_signs(uint4 runs) {
  const uint4 placed = (runs & 127) << uint4(0, 8, 16, 24);
  const uint signs = placed.x | placed.y | placed.z | placed.w;
  uint parity = signs ^ signs << 4;
  parity ^= parity << 2;
  return signs | (parity ^ parity << 1) & 0x80808080;
}

uint completed_signs(uint runs) { return completed_signs(uint4(runs) >> uint4(0, 7, 14, 21)); }

float2 odd_multiples(float step, uint2 halves) { return step * float2(2 * halves + 1); }

/// Each of IQ1's points lies one code above its grid, or below it.
Unit shifted_unit(uint index, Input<i32> grid, uint4 points, uint4 is_below, float2 scales) {
  const uint4 shifts = 0x01010101 - is_below * 0x02020202;
  return neighbours(index, points_of(grid, points.xy) + shifts.xxyy,
                    points_of(grid, points.zw) + shifts.zzww, scales);
}

struct iq1_s : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 50;
  static const uint zero = 16;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.around_four(block + 2 + 4 * index),
                  weights.word_around(block + 34 + 2 * index), weights.word_around(block))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint tops = words.first.z >> lead_bits(block + 34 + 2 * index);
    const uint4 points = bytes_of(four_in(words.first.xy, block + 2)) |
                         (uint4(tops) >> uint4(0, 3, 6, 9) & 7) << 8;
    return shifted_unit(index, grid, points, tops >> 15 & 1,
                        odd_multiples(half_in(words.first.w, block) / 8.0, tops >> 12 & 7));
  }
}

struct iq1_m : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 56;
  static const uint zero = 16;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.word(block + 4 * index), weights.word_around(block + 32 + 2 * index),
                  weights.aligned_pair(block + 48))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint4 tops = uint4(words.first.y >> 16 * (index & 1)) >> uint4(0, 4, 8, 12);
    const uint2 quarters = words.first.zw >> 12 & 15 | words.first.zw >> 24 & 0xF0;
    const uint factors =
        (index < 4 ? words.first.z : words.first.w) >> (8 * (index & 2) + 6 * (index & 1));
    return shifted_unit(index, grid, bytes_of(words.first.x) | (tops & 7) << 8, tops >> 3 & 1,
                        odd_multiples(low_half(quarters.x | quarters.y << 8) / 8.0,
                                      uint2(factors, factors >> 3) & 7));
  }
}

struct iq2_xxs : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 66;
  static const uint zero = 64;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.around_eight(block + 2 + 8 * index), weights.word_around(block))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint2 group = eight_in(words.first.xyz, block + 2);
    const uint4 points = bytes_of(group.x);
    return signed_unit(index, zero, points_of(grid, points.xy), points_of(grid, points.zw),
                       completed_signs(group.y),
                       odd_multiples(half_in(words.first.w, block) / 8.0, group.y >> 28));
  }
}

struct iq2_xs : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 74;
  static const uint zero = 64;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.around_eight(block + 2 + 8 * index), weights.word_around(block)),
            uint4(weights.word_around(block + 66 + index))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint4 halves = eight_in(words.first.xyz, block + 2).xxyy >> uint4(0, 16, 0, 16);
    const uint factors = byte_in(words.second.x, block + 66 + index);
    return signed_unit(
        index, zero, points_of(grid, halves.xy & 511), points_of(grid, halves.zw & 511),
        completed_signs(halves >> 9),
        odd_multiples(half_in(words.first.w, block) / 8.0, uint2(factors & 15, factors >> 4)));
  }
}

struct iq2_s : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 82;
  static const uint zero = 64;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.around_four(block + 2 + 4 * index),
                  weights.around_four(block + 34 + 4 * index)),
            uint4(weights.word_around(block + 66 + index), weights.word_around(block + 74 + index),
                  weights.word_around(block), 0)};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint tops = byte_in(words.second.x, block + 66 + index);
    const uint factors = byte_in(words.second.y, block + 74 + index);
    const uint4 points = bytes_of(four_in(words.first.xy, block + 2)) |
                         (uint4(tops) >> uint4(0, 2, 4, 6) & 3) << 8;
    return signed_unit(
        index, zero, points_of(grid, points.xy), points_of(grid, points.zw),
        four_in(words.first.zw, block + 34),
        odd_multiples(half_in(words.second.z, block) / 8.0, uint2(factors & 15, factors >> 4)));
  }
}

struct iq3_xxs : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 98;
  static const uint zero = 64;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.around_eight(block + 2 + 8 * index), weights.word_around(block)),
            uint4(0), uint4(0), weights.around_four(block + 66 + 4 * index)};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint2 points = eight_in(words.first.xyz, block + 2);
    const uint rest = four_in(words.last, block + 66);
    return signed_unit(index, zero, points_of(grid, bytes_of(points.x)),
                       points_of(grid, bytes_of(points.y)), completed_signs(rest),
                       odd_multiples(half_in(words.first.w, block) / 4.0, rest >> 28));
  }
}

struct iq3_s : IQuantized {
  STORED_AS_WORDS
  static const uint block_length = 256;
  static const uint block_bytes = 110;
  static const uint zero = 16;
  static const bool has_minimum = false;

  static Words fetch<E : IElement>(Input<E> weights, uint block, uint index) {
    return {uint4(weights.around_eight(block + 2 + 8 * index), weights.word_around(block)),
            uint4(weights.word_around(block + 66 + index),
                  weights.word_around(block + 106 + index / 2),
                  weights.around_four(block + 74 + 4 * index))};
  }

  static Unit decode(Words words, uint block, uint index, Input<i32> grid) {
    const uint2 points = eight_in(words.first.xyz, block + 2);
    const uint4 tops = uint4(byte_in(words.second.x, block + 66 + index)) >> uint4(0, 1, 2, 3);
    const uint factor = byte_in(words.second.y, block + 106 + index / 2) >> 4 * (index & 1) & 15;
    return signed_unit(index, zero, points_of(grid, bytes_of(points.x) | (tops & 1) << 8),
                       points_of(grid, bytes_of(points.y) | (tops & 16) << 4),
                       four_in(words.second.zw, block + 74),
                       odd_multiples(half_in(words.first.w, block), factor));
  }
}
