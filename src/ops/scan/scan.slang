// The delta rule for training. A line is one head of one sequence.
//
// Going back, D is the gradient of S. It too has columns that depend on no other, and gives the
// gradients of the values and gates. Those of the queries and keys sum over the columns, so they
// follow from a third kernel, which takes rows of S and D through each chunk on its own.
// variants: ELEMENT=f32|bf16|f16

import delta;

/// `work` is f32 [line, time, 4, value size]. Going forward leaves there what S failed to predict,
/// the output and the value. Going back puts the update in their place, and each column's share of
/// the gradients of the value, of the decay's logarithm and of the strength.
/// `matrices` is f32 [line, chunk, 2, value size, key size]: S before a chunk, and D after it.
struct Lines {
  uint first;  ///< Among the heads of the sequences that the launch has bound.
  uint count;
  uint time;
  uint has_examples;
}

/// Where the tensors hold a line's tokens.
struct Line {
  DeltaHeads heads;
  Lines lines;
  uint number;

  uint head() { return (lines.first + number) % heads.head_count; }
  uint row(uint token) {
    return (lines.first + number) / heads.head_count * lines.time + min(token, lines.time - 1);
  }
  uint key_index(uint token) {
    return (row(token) * heads.key_head_count + heads.key_head_of(head())) * heads.key_size;
  }
  uint value_index(uint token) { return (row(token) * heads.head_count + head()) * heads.value_size; }
  uint work_index(uint token, uint plane) {
    return ((number * lines.time + min(token, lines.time - 1)) * 4 + plane) * heads.value_size;
  }
  uint matrix_index(uint token, uint which, uint column) {
    const uint chunk = number * divide_up(lines.time, chunk_length) + token / chunk_length;
    return ((chunk * 2 + which) * heads.value_size + column) * heads.key_size;
  }

  /// The decay, which is 0 where an example starts, and the strength.
  float2 gates_of(Input<f32> gates, Input<i32> examples, uint token) {
    const uint index = 2 * (row(token) * heads.head_count + head());
    // In whole numbers, as NVIDIA's Vulkan compiler (580) gets the same test wrong in booleans.
    const uint position = lines.has_examples != 0 ? uint(examples.stored(row(token))) : token;
    return float2(exp(gates.at(index)) * float(min(min(position, token), 1)), gates.at(index + 1));
  }
}

/// What a thread brings in for one slab.
struct Slab {
  Fetched query;
  Fetched key;
  float2 gates;

  __init(Line line, Input<ELEMENT> queries, Input<ELEMENT> keys, Input<f32> all_gates,
         Input<i32> examples, uint first, uint thread) {
    const uint token = first + staged_token(thread);
    query = Fetched(queries, line.key_index(token), line.heads.key_size, thread);
    key = Fetched(keys, line.key_index(token), line.heads.key_size, thread);
    gates = line.gates_of(all_gates, examples, token);
  }

  void put(uint key_size, uint thread) {
    stage(query.widen(key_size, thread), key.widen(key_size, thread), gates, thread);
  }
}

/// Writes the output, or if it `saves` what the way back needs.
[shader("compute")] [numthreads(group_size, 1, 1)]
void scan_forward(uniform DeltaHeads heads, uniform Lines lines, uniform uint saves,
                  uniform Input<ELEMENT> query, uniform Input<ELEMENT> key,
                  uniform Input<ELEMENT> value, uniform Input<f32> gates,
                  uniform Input<i32> examples, uniform Output<ELEMENT> output,
                  uniform Output<f32> work, uniform Output<f32> matrices,
                  uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(heads.value_size, teams_per_group);
  if (group_index(group) / strip_count >= lines.count) return;
  const Line line = {heads, lines, group_index(group) / strip_count};
  const uint index = group_index(group) % strip_count * teams_per_group + thread / slab_length;
  const bool exists = index < heads.value_size;

  Share column = Share();
  Slab slab = Slab(line, query, key, gates, examples, 0, thread);
  for (uint first = 0; first < lines.time; first += slab_length) {
    const uint token = first + thread % slab_length;
    const float own = value.at(line.value_index(token) + min(index, heads.value_size - 1));
    if (saves != 0 && exists && first % chunk_length == 0) {
      column.store(matrices, line.matrix_index(first, 0, index), heads.key_size, thread);
    }
    slab.put(heads.key_size, thread);
    slab = Slab(line, query, key, gates, examples, first + slab_length, thread);
    const float2 results = advance(column, min(lines.time - first, slab_length), own, heads.correction, thread);
    if (exists && token < lines.time && saves != 0) {
      work.set(line.work_index(token, 0) + index, results.x);
      work.set(line.work_index(token, 1) + index, results.y);
      work.set(line.work_index(token, 2) + index, own);
    } else if (exists && token < lines.time) {
      output.set(line.value_index(token) + index, results.y);
    }
  }
}

groupshared float decay_terms[group_size];

/// Scaling a token's decay scales all later outputs, as it would to scale them and shrink the values
/// from there on. So that gradient is a running sum, which starts afresh from D dot S at each chunk.
[shader("compute")] [numthreads(group_size, 1, 1)]
void scan_backward(uniform DeltaHeads heads, uniform Lines lines, uniform Input<ELEMENT> query,
                   uniform Input<ELEMENT> key, uniform Input<f32> gates,
                   uniform Input<i32> examples, uniform Input<ELEMENT> upstream,
                   uniform Output<f32> work, uniform Output<f32> matrices,
                   uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(heads.value_size, teams_per_group);
  if (group_index(group) / strip_count >= lines.count) return;
  const Line line = {heads, lines, group_index(group) / strip_count};
  const uint wanted = group_index(group) % strip_count * teams_per_group + thread / slab_length;
  const uint index = min(wanted, heads.value_size - 1);
  const uint size = wanted == index ? heads.key_size : 0;
  const uint member = thread % slab_length;
  const uint last_slab = (lines.time - 1) / slab_length;

  Share column = Share();
  float running = 0.0;
  Slab slab = Slab(line, query, key, gates, examples, last_slab * slab_length, thread);
  for (uint done = 0; done <= last_slab; ++done) {
    const uint first = (last_slab - done) * slab_length;
    const uint count = min(lines.time - first, slab_length);
    const bool writes = size > 0 && member < count;
    const float given = upstream.at(line.value_index(first + member) + index);
    float3 saved = 0.0;
    [ForceUnroll] for (uint i = 0; i < 3; ++i) {
      if (writes) saved[i] = work.at(line.work_index(first + member, i) + index);
    }
    if (done == 0 || (first + slab_length) % chunk_length == 0) {
      column.store(matrices, line.matrix_index(first, 1, index), size, thread);
    }
    slab.put(heads.key_size, thread);
    slab = Slab(line, query, key, gates, examples, max(first, slab_length) - slab_length, thread);

    float for_update = 0.0;
    for (uint left = count; left > 0; --left) {
      const float4 own = staged_gates_of(left - 1);
      const Share keys = staged_share(left - 1, 1, thread);
      const float4 sums = sum_over<2>(
          slab_length, thread, float4(column.dot(keys), member == left - 1 ? given : 0.0, 0.0, 0.0));
      const float gradient = sums.x + own.z * sums.y;
      column.blend(own.x, own.x * sums.y, staged_share(left - 1, 0, thread));
      column.blend(1.0, -heads.correction * own.x * own.y * gradient, keys);
      if (member == left - 1) for_update = gradient;
    }

    const float strength = staged_gates_of(member).y;
    decay_terms[thread] = saved.y * given - saved.z * strength * for_update;
    GroupMemoryBarrierWithGroupSync();
    float for_decay = 0.0;
    for (uint left = count; left > 0; --left) {
      running = staged_gates_of(left - 1).x > 0.0 ? running + decay_terms[thread - member + left - 1] : 0.0;
      if (member == left - 1) for_decay = running;
    }
    if (writes) {
      const float4 results =
          float4(strength * saved.x, strength * for_update, for_decay, for_update * saved.x);
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        work.set(line.work_index(first + member, i) + index, results[i]);
      }
    }
    if (first % chunk_length == 0) {
      const Share before = Share.load(matrices, line.matrix_index(first, 0, index), size, thread);
      running = sum_over<1>(slab_length, thread, column.dot(before)).x;
    }
  }
}

Share load_row(Input<f32> matrices, Line line, uint first, uint which, uint index, uint thread) {
  Share row = Share();
  [ForceUnroll] for (uint i = 0; i < 16; ++i) {
    const uint column = Share.start(thread, i / 4) + i % 4;
    if (column < line.heads.value_size) {
      row.quads[i / 4][i % 4] = matrices.at(line.matrix_index(first, which, column) + index);
    }
  }
  return row;
}

/// `gradients` is f32 [line, time, 2, key size]: for the query and the key. A team takes one row of
/// S through one chunk, and then that of D back through it.
[shader("compute")] [numthreads(group_size, 1, 1)]
void scan_key_gradients(uniform DeltaHeads heads, uniform Lines lines, uniform Input<ELEMENT> query,
                        uniform Input<ELEMENT> key, uniform Input<f32> gates,
                        uniform Input<i32> examples, uniform Input<ELEMENT> upstream,
                        uniform Input<f32> work, uniform Input<f32> matrices,
                        uniform Output<f32> gradients,
                        uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint strip_count = divide_up(heads.key_size, teams_per_group);
  const uint chunk_count = divide_up(lines.time, chunk_length);
  const uint number = group_index(group) / strip_count / chunk_count;
  if (number >= lines.count) return;
  const Line line = {heads, lines, number};
  const uint first = group_index(group) / strip_count % chunk_count * chunk_length;
  const uint count = min(lines.time - first, chunk_length);
  const uint wanted = group_index(group) % strip_count * teams_per_group + thread / slab_length;
  const uint index = min(wanted, heads.key_size - 1);
  const bool writes = wanted == index && thread % slab_length == 0;

  Share row = Share();
  for (uint step = 0; step < 2 * count; ++step) {
    const bool goes_back = step >= count;
    if (step % count == 0) row = load_row(matrices, line, first, step / count, index, thread);
    const uint token = first + (goes_back ? 2 * count - 1 - step : step);
    const float decay = line.gates_of(gates, examples, token).x;
    const float own_key = key.at(line.key_index(token) + index);
    const Share updates = Share.load(work, line.work_index(token, 0), heads.value_size, thread);
    const Share for_values = Share.load(work, line.work_index(token, 1), heads.value_size, thread);
    const Share given = Share.load(upstream, line.value_index(token), heads.value_size, thread);
    float4 sums = 0.0;
    if (goes_back) {
      row.blend(1.0, query.at(line.key_index(token) + index), given);
      sums.y = row.dot(updates);
      row.blend(decay, -heads.correction * decay * own_key, for_values);
    } else {
      sums.y = -heads.correction * decay * row.dot(for_values);
      row.blend(decay, own_key, updates);
      sums.x = row.dot(given);
    }
    sums = sum_over<2>(slab_length, thread, sums);
    const uint place = (number * lines.time + token) * 2 * heads.key_size + index;
    if (writes && goes_back) sums.y += gradients.at(place + heads.key_size);
    if (writes && !goes_back) gradients.set(place, sums.x);
    if (writes) gradients.set(place + heads.key_size, sums.y);
  }
}
