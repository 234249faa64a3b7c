// variants: ELEMENT=f32|bf16|f16

import words;

/// The rows of a table that one launch has bound.
struct TablePart {
  uint first_row;
  uint row_count;
  uint vocabulary_size;
  uint width;
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void look_up(uniform TablePart part, uniform uint token_count, uniform Input<i32> ids,
             uniform Input<ELEMENT> table, uniform Output<ELEMENT> y,
             uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint packs_per_row = divide_up(part.width, pack_size);
  const uint token = thread_index(group, thread) / packs_per_row;
  const uint column = thread_index(group, thread) % packs_per_row * pack_size;
  if (token >= token_count) return;

  const uint id = ids.stored(token);
  const uint row = id - part.first_row;
  const int remaining = int(part.width - column);
  if (id >= part.vocabulary_size) {
    y.store(token * part.width + column, remaining, Pack(not_a_number()));
  } else if (row < part.row_count) {
    y.store(token * part.width + column, remaining,
            table.load(row * part.width + column, remaining));
  }
}

static const uint search_threads = 128;

groupshared uint matches[search_threads];
groupshared Atomic<uint> match_count;

/// Where a thread's i-th token of a round lies: in runs of four, to be read together.
uint token_at(uint thread, uint i) { return (i / 4 * search_threads + thread) * 4 + i % 4; }

/// A group owns a strip of one row of one segment's table, [segment, vocabulary, width]. It
/// searches the segment's tokens for its row and adds their gradients in a fixed order, with no
/// float atomics.
[shader("compute")] [numthreads(search_threads, 1, 1)]
void look_up_backward(uniform TablePart part, uniform uint token_count, uniform uint segment_length,
                      uniform uint accumulates, uniform Input<i32> ids,
                      uniform Input<ELEMENT> dy, uniform Output<f32> tables,
                      uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(part.width, search_threads * pack_size);
  const uint column = (group_index(group) % strip_count * search_threads + thread) * pack_size;
  const uint row = group_index(group) / strip_count % part.row_count;
  const uint segment = group_index(group) / strip_count / part.row_count;
  if (segment * segment_length >= token_count) return;

  const uint end = min(token_count, (segment + 1) * segment_length);
  const int remaining = int(part.width - column);
  if (thread == 0) match_count.store(0);
  uint matches_added = 0;
  Pack sums = Pack(0.0);
  for (uint first = segment * segment_length; first < end; first += 32 * search_threads) {
    // Bit i of a thread's word stands for its i-th token.
    const uint id = part.first_row + row;
    uint found = 0;
    if (end - first >= 32 * search_threads && ids.is_aligned(first)) {
      [ForceUnroll] for (uint i = 0; i < 32; i += 4) {
        const uint4 four = load_words(ids, first + token_at(thread, i));
        [ForceUnroll] for (uint j = 0; j < 4; ++j) found |= four[j] == id ? 1u << (i + j) : 0;
      }
    } else {
      for (uint i = 0; i < 32 && first + token_at(thread, i) < end; ++i) {
        if (ids.stored(first + token_at(thread, i)) == id) found |= 1u << i;
      }
    }
    GroupMemoryBarrierWithGroupSync();
    matches[thread] = found;
    if (found != 0) match_count.add(countbits(found));
    GroupMemoryBarrierWithGroupSync();

    const uint matches_found = match_count.load();
    for (uint finder = 0; finder < search_threads && matches_added < matches_found; ++finder) {
      for (uint bits = matches[finder]; bits != 0; bits &= bits - 1) {
        const uint token = first + token_at(finder, firstbitlow(bits));
        sums = sums + dy.load(token * part.width + column, remaining);
        ++matches_added;
      }
    }
  }
  if (accumulates != 0 && matches_added == 0) return;
  const uint index = (segment * part.vocabulary_size + row) * part.width + column;
  tables.store(index, remaining, sums + tables.load(index, accumulates != 0 ? remaining : 0));
}
