// The layout of a layer's KV cache, as cache.h describes it.

__exported import overlap;
__exported import words;

static const uint page_length = 16;

struct CacheShape {
  uint row_count;
  uint table_length;
  uint head_count;
  uint key_head_count;
  uint head_size;
  uint bits;
  uint slot_words;

  uint head_packs() { return divide_up(head_size, pack_size); }

  /// `head` counts the keys' and then the values'.
  uint word_of(uint slot, uint head, uint pack) {
    return slot * slot_words + (head * head_packs() + pack) * (bits / 4);
  }
  uint scale_of(uint slot, uint head) { return word_of(slot, 2 * key_head_count, 0) + head; }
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

  [ForceInline] Pack widen(uint bits) {
    if (bits == 32) return Pack(asfloat(low), asfloat(high));
    if (bits == 16) return widen_f16_words(low);
    // Under the exponent of 2^23 a byte is a float, without the slow conversion instruction.
    const uint4 shifts = uint4(0, 8, 16, 24);
    return (Pack(asfloat(uint4(low.x) >> shifts & 0xFF | 0x4B000000),
                 asfloat(uint4(low.y) >> shifts & 0xFF | 0x4B000000)) - float(0x800080)) *
           asfloat(low.z);
  }
}
