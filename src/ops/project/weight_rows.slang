// A thread's share of one row of weights in project.slang: 32 columns, in four packs.
// FORMAT is 0 for f32, 1 for bf16 and 2 for f16, all read as words.

__exported import words;

static const uint share_length = 4 * pack_size;

/// The thread's columns of the input, which are 0 beyond the row.
struct Inputs {
  Pack packs[4];

  __init() {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) packs[i] = Pack(0.0);
  }
}

static const uint quads_per_pack = FORMAT == 0 ? 2 : 1;

struct Share {
  uint4 quads[4 * quads_per_pack];

  /// Neighbouring threads take neighbouring packs.
  static uint column(uint depth, uint index, uint team_size, uint pack) {
    const uint member = index & (team_size - 1);
    return min((4 * (index - member) + pack * team_size + member) * pack_size, depth);
  }

  __init(Input<i32> weights, uint depth, uint index, uint team_size, uint row) {
    [ForceUnroll] for (uint i = 0; i < 4 * quads_per_pack; ++i) {
      const uint first =
          min(column(depth, index, team_size, i / quads_per_pack), depth - pack_size);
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

[ForceInline] Share[4] fetch_shares(Input<i32> weights, uint depth, uint index, uint team_size,
                                    uint4 rows) {
  Share shares[4];
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    shares[i] = Share(weights, depth, index, team_size, rows[i]);
  }
  return shares;
}
