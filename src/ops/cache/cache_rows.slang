// Moves rows into and out of a KV cache.
// targets: spirv wgsl cuda cuda90
// variants: ELEMENT=f32|bf16|f16

import rotation;
import rows;
import slots;

struct HeadSettings {
  uint stride;
  uint normed_total;  ///< So many heads get an RMS norm, which for values has no weight.
  uint has_gates;
  uint pair_count;  ///< That RoPE turns, at the start of a head.
  float epsilon;
  float amplitude;
  uint heads_per_team;
  uint head_total;      ///< The queries', and those that go to the cache.
  uint projected_total; ///< Those of them that a row has. The others repeat its keys.
  float growth;
  uint growth_period;

  uint start_of(CacheShape shape, uint row, uint head) {
    const uint own = head < projected_total ? head : head - shape.key_head_count;
    return row * stride + (own + has_gates * min(head, shape.head_count)) * shape.head_size;
  }
}

#ifdef TARGET_CUDA
void prefetch_address(ELEMENT.Stored* address) { __intrinsic_asm "prefetch_address($0)"; }
#endif

struct SquaresAndPeak : ISummary {
  static const uint size = 2;
  static float4 merge(float4 a, float4 b) { return float4(a.x + b.x, max(a.y, b.y), 0.0, 0.0); }
}

uint4 fp8_bytes(float4 values) {
  const float4 sizes = min(abs(values), float(largest_fp8));
  const uint4 bits = asuint(sizes);
  const uint4 normal = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
  return select(sizes < 1.0 / 64, uint4(round(sizes * 512.0)), normal) | asuint(values) >> 24 & 0x80;
}

uint narrow_to_bytes(CacheShape shape, float4 values) {
  uint4 bytes = uint4(clamp(round(values), -127.0, 127.0) + 128.0);
  if (shape.is_fp8 != 0) bytes = fp8_bytes(values);
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

/// `peak` is the largest magnitude in the head.
void store_in_slot(CacheShape shape, Output<i32> cache, uint slot, uint head, uint pack,
                   Pack values, float peak) {
  const uint word = shape.word_of(slot, head, pack);
  if (shape.bits == 32) {
    store_words(cache, word, asuint(values.low()));
    store_words(cache, word + 4, asuint(values.high()));
  } else if (shape.bits == 16) {
    store_words(cache, word,
                uint4(narrow_halves(values[0], values[1]), narrow_halves(values[2], values[3]),
                      narrow_halves(values[4], values[5]), narrow_halves(values[6], values[7])));
  } else {
    const float largest = shape.is_fp8 != 0 ? largest_fp8 : largest_q8;
    const Pack steps = values * (largest * reciprocal_or_zero(peak));
    cache.set_stored(word, narrow_to_bytes(shape, steps.low()));
    cache.set_stored(word + 1, narrow_to_bytes(shape, steps.high()));
    if (pack == 0) cache.set_stored(shape.scale_of(slot, head), asint(peak / largest));
  }
}

/// A pack of a head, and the elements that RoPE mixes with it.
struct Pairs {
  Pack own;
  Pack partners;

  [ForceInline]
  __init<Buffer : IReadable>(Buffer x, uint head_start, uint column, int remaining, uint half) {
    const uint2 places = head_start + uint2(column, partner_of(column, half));
    if (half % pack_size == 0 && remaining >= int(pack_size) && x.is_aligned(places.x)) {
      own = x.load_whole(places.x);
      partners = x.load_whole(places.y);
      return;
    }
    own = x.load(places.x, remaining);
    partners = Pack(0.0);
    [ForceUnroll] for (int i = 0; i < pack_size; ++i) {
      if (i < remaining) partners[i] = x.at(head_start + partner_of(column + i, half));
    }
  }

  static uint partner_of(uint column, uint half) {
    return column < half ? column + half : column - half;
  }
}

/// A team takes some heads of one row, and a thread one pack of each. Queries and keys get their
/// norm and RoPE; then queries go to `queries`, and keys and values to their slot.
[shader("compute")] [numthreads(group_size, 1, 1)]
void append_to_cache(uniform CacheShape shape, uniform HeadSettings settings, uniform Rows teams,
                     uniform Input<ELEMENT> projected, uniform Input<f32> query_norm,
                     uniform Input<f32> key_norm, uniform Input<f32> frequencies,
                     uniform Input<i32> places, uniform Input<i32> tables,
                     uniform Output<i32> cache, uniform Output<ELEMENT> queries,
                     uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  const Team team = Team(teams, group_index(group), thread);
  const uint all_heads = settings.head_total;
  const uint teams_per_row = divide_up(all_heads, settings.heads_per_team);
  const uint row = min(team.row / teams_per_row, shape.row_count - 1);
  const Place place = Place(places, shape.row_count, shape.table_length, row);
  const uint slot = place.slot_of(tables, place.position);

  // Each result is so much of its own element, and so much of its partner.
  const uint column = team.first_column();
  const uint half = settings.pair_count;
  Pack cosines = Pack(1.0);
  Pack sines = Pack(0.0);
  if (column < 2 * half) {
    // With no branch between them, the frequencies are fetched together.
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      const uint own = min(column + i, 2 * half - 1);
      const float frequency = frequencies.at(min(own, Pairs.partner_of(own, half)));
      const float2 rotation = rotation_of(place.position, frequency) * settings.amplitude;
      cosines[i] = own == column + i ? rotation.x : 1.0;
      sines[i] = own == column + i ? (own < half ? -rotation.y : rotation.y) : 0.0;
    }
  }
  const int norm_count = settings.normed_total != 0 ? team.remaining(column) : 0;
  const Pairs for_queries = Pairs(query_norm, 0, column, norm_count, half);
  const Pairs for_keys = Pairs(key_norm, 0, column, norm_count, half);
  float query_gain = 1.0;
  if (settings.growth != 0.0) {
    query_gain += settings.growth * log(float(1 + place.position / settings.growth_period));
  }

  wait_for_earlier();
#ifdef TARGET_CUDA
  for (uint turn = 1; turn < settings.heads_per_team; ++turn) {
    const uint head = min(turn * teams_per_row + team.row % teams_per_row, all_heads - 1);
    prefetch_address(projected.data + settings.start_of(shape, row, head) + min(column, shape.head_size - 1));
  }
#endif
  for (uint turn = 0; turn < settings.heads_per_team; ++turn) {
    const uint head = turn * teams_per_row + team.row % teams_per_row;
    const bool is_query = head < shape.head_count;
    const bool is_value = head >= shape.head_count + shape.key_head_count;
    const bool has_norm = head < settings.normed_total;
    const int remaining = head < all_heads ? team.remaining(column) : 0;
    Pairs x = Pairs(projected, settings.start_of(shape, row, head), column, remaining, half);
    const float squares = add_dot(0.0, x.own, x.own);
    if (has_norm && !is_value) {
      x.own = x.own * (is_query ? for_queries.own : for_keys.own);
      x.partners = x.partners * (is_query ? for_queries.partners : for_keys.partners);
    }
    const Pack values = is_value ? x.own : x.own * cosines + x.partners * sines;
    float4 summary = float4(squares, Pack(abs(values.low()), abs(values.high())).largest(), 0.0, 0.0);
    if (settings.normed_total != 0 || shape.bits == 8) {
      summary = team.reduce<SquaresAndPeak>(teams, summary);
    }
    const float factor = has_norm ? rsqrt(summary.x / shape.head_size + settings.epsilon) : 1.0;
    if (is_query) {
      queries.store((row * shape.head_count + head) * shape.head_size + column, remaining,
                    values * (factor * query_gain));
    } else if (remaining > 0) {
      store_in_slot(shape, cache, slot, head - shape.head_count, team.member, values * factor,
                    summary.y * factor);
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
  const uint token = line / shape.stored_head_count();
  if (token >= length) return;
  const uint slot =
      Place(places, shape.row_count, shape.table_length, row).slot_of(tables, first_token + token);
  const StoredPack stored =
      StoredPack(shape, shape.bits, cache, slot, line % shape.stored_head_count(), pack);
  gathered.store(line * shape.head_size + pack * pack_size, int(shape.head_size - pack * pack_size),
                 stored.widen(shape, shape.bits));
}
