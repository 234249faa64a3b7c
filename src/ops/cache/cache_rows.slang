// Moves rows into and out of a KV cache.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import rotation;
import rows;
import slots;

struct HeadSettings {
  uint stride;
  uint has_norms;
  uint has_gates;
  uint pair_count;  ///< That RoPE turns, at the start of a head.
  float epsilon;
  float amplitude;
}

struct SquaresAndPeak : ISummary {
  static const uint size = 2;
  static float4 merge(float4 a, float4 b) { return float4(a.x + b.x, max(a.y, b.y), 0.0, 0.0); }
}

uint narrow_to_bytes(float4 values) {
  const uint4 bytes = uint4(clamp(round(values), -127.0, 127.0) + 128.0) << uint4(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

/// A team takes one head of one row, and a thread one pack. Queries and keys get their norm and
/// RoPE; then queries go to `queries`, and keys and values to their slot.
[shader("compute")] [numthreads(group_size, 1, 1)]
void append_to_cache(uniform CacheShape shape, uniform HeadSettings settings, uniform Rows teams,
                     uniform Input<ELEMENT> projected, uniform Input<f32> query_norm,
                     uniform Input<f32> key_norm, uniform Input<f32> frequencies,
                     uniform Input<i32> places, uniform Input<i32> tables,
                     uniform Output<i32> cache, uniform Output<ELEMENT> queries,
                     uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  const Team team = Team(teams, group_index(group), thread);
  const uint all_heads = shape.head_count + 2 * shape.key_head_count;
  const uint row = min(team.row / all_heads, shape.row_count - 1);
  const uint head = team.row % all_heads;
  const bool is_query = head < shape.head_count;
  const bool is_value = head >= shape.head_count + shape.key_head_count;
  const Place place = Place(places, shape.row_count, shape.table_length, row);
  const uint slot = place.slot_of(tables, place.position);

  // Each result is so much of its own element, and so much of its partner under RoPE.
  const uint half = settings.pair_count;
  uint2 columns[pack_size];
  float2 shares[pack_size];
  [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
    const uint own = min(team.first_column() + i, shape.head_size - 1);
    columns[i] = uint2(own, own < half ? own + half : own - half);
    shares[i] = float2(1.0, 0.0);
  }
  if (half != 0 && !is_value) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      const float frequency = frequencies.at(min(min(columns[i].x, columns[i].y), half - 1));
      shares[i] = rotation_of(place.position, frequency) * settings.amplitude;
      if (columns[i].x < half) shares[i].y = -shares[i].y;
      if (columns[i].x >= 2 * half) shares[i] = float2(1.0, 0.0);
    }
  }
  if (settings.has_norms != 0 && is_query) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      shares[i] *= float2(query_norm.at(columns[i].x), query_norm.at(columns[i].y));
    }
  } else if (settings.has_norms != 0 && !is_value) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      shares[i] *= float2(key_norm.at(columns[i].x), key_norm.at(columns[i].y));
    }
  }

  wait_for_earlier();
  const uint gates_before = settings.has_gates * min(head, shape.head_count);
  const uint first = row * settings.stride + (head + gates_before) * shape.head_size;
  const int remaining = team.remaining(team.first_column());
  Pack values;
  float4 summary = 0.0;
  [ForceUnroll] for (int i = 0; i < pack_size; ++i) {
    float2 pair = float2(projected.at(first + columns[i].x), projected.at(first + columns[i].y));
    if (i >= remaining) pair = 0.0;
    values[i] = dot(pair, shares[i]);
    summary = SquaresAndPeak.merge(summary, float4(pair.x * pair.x, abs(values[i]), 0.0, 0.0));
  }
  if (settings.has_norms != 0 || shape.bits == 8) {
    summary = team.reduce<SquaresAndPeak>(teams, summary);
  }
  if (remaining <= 0) return;
  const float factor = settings.has_norms != 0 && !is_value
      ? rsqrt(summary.x / shape.head_size + settings.epsilon) : 1.0;
  const Pack result = values * factor;

  const uint word = shape.word_of(slot, head - shape.head_count, team.member);
  if (is_query) {
    const uint index = (row * shape.head_count + head) * shape.head_size + team.first_column();
    queries.store(index, remaining, result);
  } else if (shape.bits == 32) {
    store_words(cache, word, asuint(result.low()));
    store_words(cache, word + 4, asuint(result.high()));
  } else if (shape.bits == 16) {
    store_words(cache, word,
                uint4(narrow_halves(result[0], result[1]), narrow_halves(result[2], result[3]),
                      narrow_halves(result[4], result[5]), narrow_halves(result[6], result[7])));
  } else {
    const Pack steps = values * (127.0 * reciprocal_or_zero(summary.y));
    cache.set_stored(word, narrow_to_bytes(steps.low()));
    cache.set_stored(word + 1, narrow_to_bytes(steps.high()));
    if (team.member == 0) {
      cache.set_stored(shape.scale_of(slot, head - shape.head_count),
                       asint(summary.y * factor / 127.0));
    }
  }
}

/// Some tokens of the sequence that `row` belongs to: [token, key and value heads, size].
[shader("compute")] [numthreads(group_size, 1, 1)]
void gather_from_cache(uniform CacheShape shape, uniform uint row, uniform uint first_token,
                       uniform uint length, uniform Input<i32> places,
                       uniform Input<i32> tables, uniform Input<i32> cache,
                       uniform Output<ELEMENT> gathered,
                       uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint pack = thread_index(group, thread) % shape.head_packs();
  const uint line = thread_index(group, thread) / shape.head_packs();
  const uint token = line / (2 * shape.key_head_count);
  if (token >= length) return;
  const uint slot =
      Place(places, shape.row_count, shape.table_length, row).slot_of(tables, first_token + token);
  const StoredPack stored =
      StoredPack(shape, shape.bits, cache, slot, line % (2 * shape.key_head_count), pack);
  gathered.store(line * shape.head_size + pack * pack_size, int(shape.head_size - pack * pack_size),
                 stored.widen(shape.bits));
}
