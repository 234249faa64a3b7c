// What the kernels of the delta rule share. A column of S depends on no other, so a team of eight
// threads keeps one in registers and walks through the tokens. A group stages their queries and keys
// a slab at a time, and each member of a team looks after one token of the slab.

__exported import rows;

static const uint max_head_size = 128;
static const uint slab_length = 8;
static const uint teams_per_group = 32;
/// Tokens between the matrices that the backward pass keeps. Fewer take more memory; more leave
/// fewer groups to work side by side, and let the decay's gradient drift further.
static const uint chunk_length = 64;

static const uint quads_per_head = max_head_size / 4;

struct DeltaHeads {
  uint key_head_count;
  uint head_count;
  uint key_size;
  uint value_size;
  float correction;  ///< 1 for the delta rule, and 0 for a selective scan.

  uint key_head_of(uint head) { return head / (head_count / key_head_count); }
}

struct Sums<let count : uint> : ISummary {
  static const uint size = count;
  static float4 merge(float4 a, float4 b) { return a + b; }
}

/// Over the threads of a team.
float4 sum_over<let count : uint>(uint team_size, uint thread, float4 values) {
  const Rows rows = {0, 0, team_size, 0};
  return Team(rows, 0, thread).reduce<Sums<count>>(rows, values);
}

/// A member's part of a line of a matrix: every eighth quad.
struct Share {
  float4 quads[quads_per_head / slab_length];

  __init() {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) quads[i] = 0.0;
  }

  static uint start(uint thread, uint i) { return 4 * (thread % slab_length + i * slab_length); }

  static Share load<Buffer : IReadable>(Buffer x, uint first, uint size, uint thread) {
    Share share = Share();
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      share.quads[i] = x.load_quad(first + start(thread, i), int(size - start(thread, i)));
    }
    return share;
  }

  void store(Output<f32> y, uint first, uint size, uint thread) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      y.store_quad(first + start(thread, i), int(size - start(thread, i)), quads[i]);
    }
  }

  float dot(Share other) {
    float4 sums = 0.0;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) sums += quads[i] * other.quads[i];
    return (sums.x + sums.y) + (sums.z + sums.w);
  }

  [mutating] void blend(float kept, float factor, Share other) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) quads[i] = kept * quads[i] + factor * other.quads[i];
  }
}

/// [token][query, key][quad], with zeros beyond a head.
groupshared float4 staged_heads[slab_length][2][quads_per_head];
/// Each token's decay, its strength, and its query dot its key.
groupshared float4 staged_gates[slab_length];

float4 staged_gates_of(uint token) { return staged_gates[token]; }

Share staged_share(uint token, uint which, uint thread) {
  Share share = Share();
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    share.quads[i] = staged_heads[token][which][Share.start(thread, i) / 4];
  }
  return share;
}

/// The token of a slab that a thread helps to stage.
uint staged_token(uint thread) { return thread / quads_per_head; }

/// A thread's quad of one token's head. It is widened only when it is staged, so that nothing waits
/// for it while the slab before is used.
struct Fetched {
  ELEMENT.Stored stored[4];

  __init() { stored = {}; }

  __init(Input<ELEMENT> x, uint first, uint size, uint thread) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      stored[i] = x.stored(first + min(thread % quads_per_head * 4 + i, size - 1));
    }
  }

  float4 widen(uint size, uint thread) {
    float4 quad;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      quad[i] = thread % quads_per_head * 4 + i < size ? ELEMENT.widen(stored[i]) : 0.0;
    }
    return quad;
  }
}

void stage(float4 query, float4 key, float2 gates, uint thread) {
  const float overlap = sum_over<1>(quads_per_head, thread, dot(query, key)).x;
  GroupMemoryBarrierWithGroupSync();
  staged_heads[staged_token(thread)][0][thread % quads_per_head] = query;
  staged_heads[staged_token(thread)][1][thread % quads_per_head] = key;
  if (thread % quads_per_head == 0) staged_gates[staged_token(thread)] = float4(gates, overlap, 0.0);
  GroupMemoryBarrierWithGroupSync();
}

/// Takes a column through the first `count` staged tokens. For the member's own token, which has
/// `value`, returns what S failed to predict of that, and the output. Its value joins the sum at
/// that member, so the rounding depends on the token's place in the slab, unless it `is_invariant`.
float2 advance(inout Share column, uint count, float value, float correction, uint thread,
               bool is_invariant = false) {
  float2 own = 0.0;
  for (uint token = 0; token < count; ++token) {
    const bool is_own = token == thread % slab_length;
    const float4 gates = staged_gates[token];
    const Share key = staged_share(token, 1, thread);
    float share = is_own ? value : 0.0;
    if (is_invariant) share = sum_over<1>(slab_length, thread, share).x / slab_length;
    const float4 sums = sum_over<2>(
        slab_length, thread,
        float4(share - correction * gates.x * column.dot(key),
               gates.x * column.dot(staged_share(token, 0, thread)), 0.0, 0.0));
    const float update = gates.y * sums.x;
    column.blend(gates.x, update, key);
    if (is_own) own = float2(sums.x, sums.y + gates.z * update);
  }
  return own;
}
