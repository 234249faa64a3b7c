// The layout of a layer's KV cache, as cache.h describes it.

__exported import overlap;
__exported import words;

static const uint page_length = 16;

/// The largest magnitudes of a byte.
static const uint largest_q8 = 127;
static const uint largest_fp8 = 448;
/// An fp8's exponent and fraction are those of an f16 that is this many times smaller.
static const uint fp8_over_f16 = 256;

struct CacheShape {
  uint row_count;
  uint table_length;
  uint head_count;
  uint key_head_count;
  uint head_size;
  uint bits;
  uint is_fp8;
  uint slot_words;
  uint first_value_head;  ///< 0 where the keys are the values too.

  uint stored_head_count() { return first_value_head + key_head_count; }

  uint head_packs() { return divide_up(head_size, pack_size); }

  /// `head` counts the keys' and then the values'.
  uint word_of(uint slot, uint head, uint pack) {
    return slot * slot_words + (head * head_packs() + pack) * (bits / 4);
  }
  uint scale_of(uint slot, uint head) { return word_of(slot, stored_head_count(), 0) + head; }
}

/// How products of queries and keys become scores, and which of them count.
struct ScoreRule {
  float scale;
  float cap;  ///< Unless 0, scores bend towards it by a tanh.
  uint window;
  uint has_sinks;

  uint first_visible(uint position) { return window != 0 ? max(position + 1, window) - window : 0; }

  float4 scores(float4 products) {
    if (cap == 0.0) return products * scale;
    return cap - 2.0 * cap / (exp(min(products * (2.0 * scale / cap), 80.0)) + 1.0);
  }
}

/// A row's position, and its sequence's pages.
struct Place {
  uint position;
  uint table;

  __init(Input<i32> places, uint row_count, uint table_length, uint row) {
    position = places.stored(row);
    table = places.stored(row_count + row) * table_length;
  }

  uint slot_of(Input<i32> tables, uint token) {
    return tables.stored(table + token / page_length) * page_length + token % page_length;
  }
}

/// A pack as it is stored. Loading and widening are apart, so that many loads can be in flight.
struct StoredPack {
  uint4 low;
  uint4 high;

  [ForceInline] __init(CacheShape shape, uint bits, Input<i32> cache, uint slot, uint head,
                       uint pack) {
    const uint word = shape.word_of(slot, head, pack);
    high = bits == 32 ? load_words(cache, word + 4) : uint4(0);
    if (bits == 8) {
      low = uint4(cache.stored(word), cache.stored(word + 1),
                  cache.stored(shape.scale_of(slot, head)), 0);
    } else {
      low = load_words(cache, word);
    }
  }

  [ForceInline] Pack widen(CacheShape shape, uint bits) {
    if (bits == 32) return Pack(asfloat(low), asfloat(high));
    if (bits == 16) return widen_f16_words(low);
    if (shape.is_fp8 != 0) {
      const uint4 pairs = uint4(low.x, low.x >> 16, low.y, low.y >> 16);
      const uint4 bytes = (pairs & 0xFF) << 8 | (pairs & 0xFF00) << 16;
      return widen_f16_words(bytes & 0x80008000 | bytes >> 1 & 0x3F803F80) *
             (asfloat(low.z) * fp8_over_f16);
    }
    // Under the exponent of 2^23 a byte is a float, without the slow conversion instruction.
    const uint4 shifts = uint4(0, 8, 16, 24);
    return (Pack(asfloat(uint4(low.x) >> shifts & 0xFF | 0x4B000000),
                 asfloat(uint4(low.y) >> shifts & 0xFF | 0x4B000000)) - float(0x800080)) *
           asfloat(low.z);
  }
}
