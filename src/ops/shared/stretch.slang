// How a team holds a row in registers, so that each element is read once. Neighbouring threads take
// neighbouring vectors. A row that is too long is taken a stretch at a time.
//
// The importing source sets ELEMENT; PACKS, the most that a thread holds; and ACCESS:
//   0  a vector is one element, which suits any addresses, and WGSL
//   1  a vector is 16 bytes, and rows start and end on one
//   2  the same, but the elements before a row's first whole vector and after its last are "loose":
//      each goes to one thread as a pack of its own. All operands must be equally misaligned.
__exported import rows;

static const uint vector_size = ACCESS == 0 ? 1 : 16 / ELEMENT.size_bytes;
static const uint vectors_per_pack = pack_size / vector_size;
static const uint pack_count = PACKS + (ACCESS == 2 ? 1 : 0);
static const uint no_column = ~0u;

uint stretch_count(Rows rows) {
  // A shift, as a division would take a good part of a short row's time.
  return ((max(rows.width, 1) - 1) / (PACKS * pack_size) >> firstbithigh(rows.team_size)) + 1;
}

#ifdef TARGET_CUDA
void prefetch_address(ELEMENT.Stored* address) { __intrinsic_asm "prefetch_address($0)"; }
#endif

/// As `narrow_to_words`. Only CUDA has an instruction that rounds to bf16. Elsewhere half of the
/// work is for NaNs, which one sum can rule out.
uint4 narrow_quickly<E : IElement>(Pack values) {
#ifndef TARGET_CUDA
  [branch] if (E is bf16 && !is_nan(values.total())) {
    uint4 words;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const uint2 bits = asuint(float2(values[2 * i], values[2 * i + 1]));
      const uint2 rounded = bits + 0x7FFFu + (bits >> 16 & 1);
      words[i] = rounded.x >> 16 | rounded.y & 0xFFFF0000u;
    }
    return words;
  }
#endif
  return narrow_to_words<E>(values);
}

/// One thread's columns in one stretch.
struct Stretch {
  uint first;
  uint step;
  uint end;
  uint loose;

  /// Of the first `width` columns of the row that starts at `start` in `x`.
  __init(Team team, uint number, uint width, Input<ELEMENT> x, uint start) {
    uint head = 0;
    end = width;
    loose = no_column;
#if ACCESS == 2
    head = min(x.elements_to_alignment(start), width);
    end = width - (width - head) % vector_size;
    const uint candidate = team.member < head ? team.member : end + team.member - head;
    if (number == 0 && candidate < width) loose = candidate;
#endif
    step = team.size * vector_size;
    first = head + team.member * vector_size + number * PACKS * vectors_per_pack * step;
  }

  uint column(uint pack, uint i) {
    if (pack == PACKS) return i == 0 ? loose : no_column;
    return first + (pack * vectors_per_pack + i / vector_size) * step + i % vector_size;
  }

  bool has(uint pack, uint i = 0) {
    return pack == PACKS ? column(pack, i) != no_column : column(pack, i - i % vector_size) < end;
  }

  /// A quick test that few packs pass, and among them any that has the column.
  bool may_have(uint pack, uint wanted) {
    const uint lowest = column(pack, 0);
    return pack == PACKS || wanted - lowest <= column(pack, pack_size - 1) - lowest;
  }

  /// For a pack that it has.
  Pack keep(uint pack, Pack values, float otherwise) {
    Pack result = values;
    [ForceUnroll] for (uint i = 1; i < pack_size; ++i) {
      if ((pack == PACKS || i >= vector_size) && !has(pack, i)) result[i] = otherwise;
    }
    return result;
  }

  /// Starts it on its way to the second-level cache, where the target has a way to ask.
  void prefetch(Input<ELEMENT> x, uint start) {
#if defined(TARGET_CUDA) && ACCESS != 0
    [ForceUnroll] for (uint i = 0; i < PACKS * pack_size; i += vector_size) {
      if (has(i / pack_size, i % pack_size)) {
        prefetch_address(x.data + start + column(i / pack_size, i % pack_size));
      }
    }
#endif
  }

  /// From a weight or bias, which is aligned unless ACCESS is 0.
  Pack load_weights(Input<f32> weights, uint pack) {
    Pack result = Pack(0.0);
#if ACCESS == 0
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      result[i] = weights.at(min(column(pack, i), end - 1));
    }
#else
    result = Pack(asfloat(weights.words(column(pack, 0))),
                  asfloat(weights.words(column(pack, has(pack, 4) ? 4 : 0))));
#endif
    return result;
  }

  /// For a pack that it has.
  void store(Output<ELEMENT> y, uint start, uint pack, Pack values) {
    if (pack == PACKS) {
      y.set(start + loose, values[0]);
    } else if (vector_size == 8) {
      y.set_words(start + column(pack, 0), narrow_quickly<ELEMENT>(values));
    } else if (vector_size == 4) {
      y.set_words(start + column(pack, 0), asuint(values.low()));
      if (has(pack, 4)) y.set_words(start + column(pack, 4), asuint(values.high()));
    } else {
      [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
        if (has(pack, i)) y.set(start + column(pack, i), values[i]);
      }
    }
  }
}

/// For a kernel that takes a row from its last stretch to its first.
void prefetch_earlier(Rows rows, Team team, uint width, Input<ELEMENT> x, uint start) {
#ifdef TARGET_CUDA
  for (uint left = stretch_count(rows) - 1; left > 0; --left)
    Stretch(team, left - 1, width, x, start).prefetch(x, start);
#endif
}

/// A stretch's values. Vectors of a 16-bit type stay as they are stored, in half the registers.
struct Held {
  static const uint words_per_pack = vector_size == 8 ? 1 : 2;

  uint4 words[PACKS * words_per_pack];
  float loose;
  float fill;

  /// All the reads start before any is used. Columns that do not exist hold `otherwise`.
  __init(Input<ELEMENT> x, uint start, Stretch stretch, float otherwise) {
    fill = otherwise;
    loose = otherwise;
    [ForceUnroll] for (uint w = 0; w < PACKS * words_per_pack; ++w) {
      const uint pack = w / words_per_pack;
      const uint first = w % words_per_pack * 4;
      words[w] = vector_size == 8 ? 0 : asuint(otherwise);
#if ACCESS == 0
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        if (stretch.has(pack, first + i)) {
          words[w][i] = asuint(x.at(start + stretch.column(pack, first + i)));
        }
      }
#else
      if (stretch.has(pack, first)) words[w] = x.words(start + stretch.column(pack, first));
#endif
    }
    if (ACCESS == 2 && stretch.has(PACKS)) loose = x.at(start + stretch.loose);
  }

  /// For a pack that the stretch has.
  Pack get(uint pack) {
    if (pack == PACKS) return Pack(float4(loose, fill, fill, fill), float4(fill));
    const uint first = min(pack, PACKS - 1) * words_per_pack;
    if (vector_size == 8) return widen_words<ELEMENT>(words[first]);
    return Pack(asfloat(words[first]), asfloat(words[first + words_per_pack - 1]));
  }

  [mutating] void set(uint pack, Pack values) {
    words[pack * words_per_pack + words_per_pack - 1] = asuint(values.high());
    words[pack * words_per_pack] =
        vector_size == 8 ? narrow_to_words<ELEMENT>(values) : asuint(values.low());
  }
}
