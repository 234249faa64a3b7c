// A thread's share of one row of weights in project.slang: 32 columns, in four packs.
// FORMAT is 0 for f32, 1 for bf16 and 2 for f16, all read as words; or 3 for a quantized WEIGHT.

__exported import quantized;
__exported import words;

/// The thread's columns of the input, which are 0 beyond the row.
struct Inputs {
  Pack packs[4];
  float2 run_totals;

  __init() {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) packs[i] = Pack(0.0);
    run_totals = 0.0;
  }
}

#if FORMAT == 3

/// A byte in a float's mantissa is that float plus the byte, with no slow conversion.
static const uint byte_bits = WEIGHT.zero == 128 ? 8 : 7;

float4 raised_bytes(uint word) {
#ifdef TARGET_CUDA
  if (byte_bits == 7) {
    return float4(pick_byte(word, 0x7044), pick_byte(word, 0x7144), pick_byte(word, 0x7244),
                  pick_byte(word, 0x7344));
  }
#endif
  const uint place = 23 - byte_bits;
  const uint4 shifted =
      uint4(word << place, word << (place - 8), word >> (16 - place), word >> (24 - place));
  return asfloat(shifted & ((1u << byte_bits) - 1) << place | (127 + byte_bits) << 23);
}

#ifdef TARGET_CUDA
float pick_byte(uint word, uint selector) { return asfloat(pick_bytes(word, 0x43000000, selector)); }
#endif

struct Share {
  FetchedUnit<WEIGHT> fetched;

  /// `depth` for a pack that does not exist.
  static uint column(Input<WEIGHT> weights, uint depth, uint index, uint team_size, uint pack) {
    if (index >= depth / unit_length) return depth;
    const Unit unit = weights.unit(0, index);
    return (pack < 2 ? unit.first.column : unit.second.column) + pack % 2 * pack_size;
  }

  __init(Input<WEIGHT> weights, uint depth, uint index, uint team_size, uint row) {
    fetched = weights.fetch(row * bytes_per_row<WEIGHT>(depth), min(index, depth / unit_length - 1));
  }

  static float dot_run(Run run, Pack low, Pack high, float total) {
    float sum = -float((1 << byte_bits) + WEIGHT.zero) * total;
    sum = add_dot(sum, Pack(raised_bytes(run.bytes.x), raised_bytes(run.bytes.y)), low);
    sum = add_dot(sum, Pack(raised_bytes(run.bytes.z), raised_bytes(run.bytes.w)), high);
    return WEIGHT.has_minimum ? run.scale * sum - run.minimum * total : run.scale * sum;
  }

  float dot(Inputs x) {
    const Unit unit = fetched.unit();
    return dot_run(unit.first, x.packs[0], x.packs[1], x.run_totals.x) +
           dot_run(unit.second, x.packs[2], x.packs[3], x.run_totals.y);
  }
}

#else

static const uint quads_per_pack = FORMAT == 0 ? 2 : 1;

struct Share {
  uint4 quads[4 * quads_per_pack];

  /// Neighbouring threads take neighbouring packs.
  static uint column(Input<i32> weights, uint depth, uint index, uint team_size, uint pack) {
    const uint member = index & (team_size - 1);
    return min((4 * (index - member) + pack * team_size + member) * pack_size, depth);
  }

  __init(Input<i32> weights, uint depth, uint index, uint team_size, uint row) {
    [ForceUnroll] for (uint i = 0; i < 4 * quads_per_pack; ++i) {
      const uint first =
          min(column(weights, depth, index, team_size, i / quads_per_pack), depth - pack_size);
      quads[i] =
          load_words(weights, (row * depth + first) / 2 * quads_per_pack + i % quads_per_pack * 4);
    }
  }

  [ForceInline] Pack values(uint pack) {
#if FORMAT == 0
    return Pack(asfloat(quads[2 * pack]), asfloat(quads[2 * pack + 1]));
#else
    return FORMAT == 1 ? widen_bf16_words(quads[pack]) : widen_f16_words(quads[pack]);
#endif
  }

  float dot(Inputs x) {
    float sum = 0.0;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) sum = add_dot(sum, values(i), x.packs[i]);
    return sum;
  }
}

#endif
