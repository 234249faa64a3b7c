// Quantized weights times a tile of rows, on matrix units. Each weight is unpacked once, on its way
// through shared memory. A stretch is four units of each row of weights. Their first runs make
// one slab, with the inputs of those columns, and their second runs another. Each of four subgroups
// has two matrices of weights: gates and what they gate, or neighbours.
// With several splits, the sums go to finish_product.slang.
// Weights of 16 bits, which are not CODED, go through as they are.
// targets: spirv cuda80 cuda90
// variants: WEIGHT=quantized ELEMENT=bf16|f16 TILE=16 LANES=32 TILES=4 CODED=1
// variants: WEIGHT=bf16 ELEMENT=bf16 TILE=16 LANES=32 TILES=4 CODED=0
// variants: WEIGHT=f16 ELEMENT=f16 TILE=16 LANES=32 TILES=4 CODED=0
// targets: spirv
// variants: WEIGHT=quantized ELEMENT=bf16|f16 TILE=16 LANES=32 TILES=8 CODED=1
// variants: WEIGHT=quantized ELEMENT=f16 TILE=8 LANES=8 TILES=4 CODED=1
// variants: WEIGHT=f16 ELEMENT=f16 TILE=8 LANES=8 TILES=4 CODED=0

import block_matrices;
import fused_shape;
import overlap;
import quantized;

static const uint units_per_thread = 4 * weight_lines / thread_count;
static const uint packs_per_thread = slab_packs * input_lines / thread_count;

/// A group's share of the work. Tiles of rows are numbered as in groups.slang.
struct Task {
  uint first_row;
  uint end_row;
  uint first_output;
  uint first_weight_row;  ///< Of its matrix.
  uint split;

  __init(FusedShape shape, Input<i32> bounds, uint index) {
    const uint width = shape.gated_offset != 0 ? weight_lines / 2 : weight_lines;
    const uint across = divide_up(shape.output_count, width);
    const uint down = divide_up(shape.row_count, input_lines);
    const uint number = index / shape.split_count;
    split = index % shape.split_count;
    first_row = number % down * input_lines;
    end_row = number / down < across ? shape.row_count : 0;
    first_output = number / down * width;
    first_weight_row = 0;
    if (shape.group_count == 0) return;

    wait_for_earlier();
    uint group = 0;
    for (uint end = shape.group_count; end - group > 1;) {
      const uint middle = (group + end) / 2;
      if (bounds.stored(middle) / input_lines + middle <= number / across) {
        group = middle;
      } else {
        end = middle;
      }
    }
    const uint begin = bounds.stored(group);
    first_row = begin + (number / across - (begin / input_lines + group)) * input_lines;
    end_row = bounds.stored(group + 1);
    first_output = number % across * width;
    first_weight_row = group * shape.output_count;
  }

  uint output_of(FusedShape shape, uint line) {
    return first_output + (shape.gated_offset != 0 ? line / (2 * TILE) * TILE + line % TILE : line);
  }

  /// Rows beyond the last repeat it.
  uint weight_row_of(FusedShape shape, uint line) {
    return first_weight_row + min(output_of(shape, line), shape.output_count - 1) +
           line / TILE % 2 * shape.gated_offset;
  }
}

/// A unit of one row of weights.
#if CODED
/// A byte at the top of a float's fraction is added to this power of two, with no conversion.
static const uint byte_bits = WEIGHT.zero == 128 ? 8 : 7;

float4 raised_bytes(uint word) {
  const uint exponent = (127 + byte_bits) << 23;
#ifdef TARGET_CUDA
  if (byte_bits == 7) {
    return asfloat(uint4(pick_bytes(word, exponent, 0x7044), pick_bytes(word, exponent, 0x7144),
                         pick_bytes(word, exponent, 0x7244), pick_bytes(word, exponent, 0x7344)));
  }
#endif
  const uint place = 23 - byte_bits;
  const uint4 shifted =
      uint4(word << place, word << (place - 8), word >> (16 - place), word >> (24 - place));
  return asfloat(shifted & ((1u << byte_bits) - 1) << place | exponent);
}

struct Share {
  FetchedUnit<WEIGHT> fetched = {};

  static uint row_length(uint depth) { return bytes_per_row<WEIGHT>(depth); }
  static uint column(Input<WEIGHT> weights, Input<i32> grid, uint index, uint run) {
    const Unit unit = weights.unit(grid, 0, index);
    return run == 0 ? unit.first.column : unit.second.column;
  }

  [mutating] void fetch(Input<WEIGHT> weights, uint row_start, uint index) {
    fetched = weights.fetch(row_start, index);
  }
  [ForceInline] void stage(Input<i32> grid, uint place, uint which) {
    const Unit unit = fetched.unit(grid);
    const Run run = which == 0 ? unit.first : unit.second;
    const float offset = run.minimum + run.scale * float((1 << byte_bits) + WEIGHT.zero);
    [ForceUnroll] for (uint i = 0; i < 2; ++i) {
      const Pack raised = Pack(raised_bytes(run.bytes[2 * i]), raised_bytes(run.bytes[2 * i + 1]));
      staged[place + i] = narrow_operands(raised * run.scale - offset, is_finite(offset));
    }
  }
}
#else
struct Share {
  uint4 packs[4] = {};

  static uint row_length(uint depth) { return depth; }
  static uint column(Input<WEIGHT> weights, Input<i32> grid, uint index, uint run) {
    return index * unit_length + run * run_length;
  }

  [mutating] void fetch(Input<WEIGHT> weights, uint row_start, uint index) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      packs[i] = weights.words(row_start + index * unit_length + i * pack_size);
    }
  }
  [ForceInline] void stage(Input<i32> grid, uint place, uint which) {
    staged[place] = packs[2 * which];
    staged[place + 1] = packs[2 * which + 1];
  }
}
#endif

/// What a thread brings in. Beyond the depth it reads the last unit again, and zeros for the inputs.
struct Fetcher {
  uint thread;
  uint last_unit;
  uint row_starts[units_per_thread];
  Share shares[units_per_thread] = {};
  uint4 packs[packs_per_thread] = {};

  __init(FusedShape shape, Task task, uint thread_in_group) {
    thread = thread_in_group;
    last_unit = shape.depth / unit_length - 1;
    [ForceUnroll] for (uint i = 0; i < units_per_thread; ++i) {
      row_starts[i] = task.weight_row_of(shape, (i * thread_count + thread) / 4) *
                      Share.row_length(shape.depth);
    }
  }

  [mutating] void fetch_weights(Input<WEIGHT> weights, uint stretch) {
    [ForceUnroll] for (uint i = 0; i < units_per_thread; ++i) {
      shares[i].fetch(weights, row_starts[i], min(4 * stretch + thread % 4, last_unit));
    }
  }

  /// Has the last cache fetch a thread's own line, where the target has a way to ask.
  void prefetch(FusedShape shape, Task task, Input<WEIGHT> weights, uint stretch) {
#if defined(TARGET_CUDA) && CODED
    const uint row_bytes = Share.row_length(shape.depth);
    const uint byte = min(stretch * Share.row_length(1024) / 8, row_bytes - 1);
    prefetch_address((uint8_t*)weights.data + task.weight_row_of(shape, thread) * row_bytes + byte);
#endif
  }

  [mutating] void fetch_inputs(FusedShape shape, Task task, Input<WEIGHT> weights, Input<i32> grid,
                               Input<ELEMENT> x, uint stretch, uint run) {
    const uint index = 4 * stretch + thread % slab_packs / 2;
    const uint column =
        Share.column(weights, grid, min(index, last_unit), run) + thread % 2 * pack_size;
    [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
      const uint row = task.first_row + (i * thread_count + thread) / slab_packs;
      packs[i] = 0;
      if (row < task.end_row && index <= last_unit) packs[i] = x.words(row * shape.depth + column);
    }
  }

  [ForceInline] void stage(Input<i32> grid, uint run) {
    [ForceUnroll] for (uint i = 0; i < units_per_thread; ++i) {
      shares[i].stage(grid, (i * thread_count + thread) / 4 * line_stride + thread % 4 * 2, run);
    }
    [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
      const uint line = weight_lines + (i * thread_count + thread) / slab_packs;
      staged[line * line_stride + thread % slab_packs] = packs[i];
    }
  }
}

[ForceInline] void multiply_slab(inout Sums sums[TILES][2], uint first_line, uint lane) {
  [ForceUnroll] for (uint pack = 0; pack < slab_packs; pack += packs_per_tile) {
    const Right first = load_right(first_line * line_stride + pack, lane);
    const Right second = load_right((first_line + TILE) * line_stride + pack, lane);
    [ForceUnroll] for (uint i = 0; i < TILES; ++i) {
      const Left left = load_left((weight_lines + i * TILE) * line_stride + pack, lane);
      sums[i][0] = multiply_add(left, first, sums[i][0]);
      sums[i][1] = multiply_add(left, second, sums[i][1]);
    }
  }
}

Pack staged_sums(uint place) { return Pack(asfloat(staged[place]), asfloat(staged[place + 1])); }

// groups: 3
[shader("compute")] [numthreads(thread_count, 1, 1)]
void multiply_blocks(uniform FusedShape shape, uniform Input<i32> bounds, uniform Input<ELEMENT> x,
                     uniform Input<WEIGHT> weights, uniform Input<i32> grid, uniform Input<f32> bias,
                     uniform Output<f32> partials, uniform Output<ELEMENT> y,
                     uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  let_next_start();
  const Task task = Task(shape, bounds, group_index(group));
  if (task.first_row >= task.end_row) return;
  const uint lane = thread % LANES;
  const uint first_line = thread / LANES * 2 * TILE;
  const uint stretch_count = divide_up(shape.depth, 4 * unit_length);
  const uint first_stretch = stretch_count * task.split / shape.split_count;
  const uint end_stretch = stretch_count * (task.split + 1) / shape.split_count;

  Sums sums[TILES][2];
  [ForceUnroll] for (uint i = 0; i < 2 * TILES; ++i) sums[i / 2][i % 2] = Sums(0.0);
  Fetcher fetcher = Fetcher(shape, task, thread);
  fetcher.fetch_weights(weights, first_stretch);
  fetcher.prefetch(shape, task, weights, first_stretch + 1);
  wait_for_earlier();
  fetcher.fetch_inputs(shape, task, weights, grid, x, first_stretch, 0);
  for (uint stretch = first_stretch; stretch < end_stretch; ++stretch) {
    [ForceUnroll] for (uint run = 0; run < 2; ++run) {
      fetcher.stage(grid, run);
      if (run == 0) fetcher.prefetch(shape, task, weights, stretch + 2);
      if (run == 1) fetcher.fetch_weights(weights, stretch + 1);
      fetcher.fetch_inputs(shape, task, weights, grid, x, stretch + run, 1 - run);
      GroupMemoryBarrierWithGroupSync();
      multiply_slab(sums, first_line, lane);
      GroupMemoryBarrierWithGroupSync();
    }
  }

  // A matrix's layout among lanes is unspecified, so the sums leave through shared memory.
  const uint room = first_line * line_stride;
  const uint place = room + lane / packs_per_tile * line_stride + lane % packs_per_tile * 2;
  const uint output = task.output_of(shape, first_line + lane % packs_per_tile * pack_size);
  const bool is_gated = shape.gated_offset != 0;
  [loop] for (uint i = 0; i < TILES && task.first_row + i * TILE < task.end_row; ++i) {
    [ForceUnroll] for (uint j = 0; j < 2 * TILES; ++j) {
      if (j / 2 == i) store_sums(sums[j / 2][j % 2], room + j % 2 * quads_per_tile, lane);
    }
    sync_subgroup();
    const uint row = task.first_row + i * TILE + lane / packs_per_tile;
    [loop] for (uint half = 0; half < 2 && row < task.end_row; ++half) {
      const Pack own = staged_sums(place + half * quads_per_tile);
      const uint own_output = is_gated ? output : output + half * TILE;
      if (shape.split_count > 1) {
        partials.store(shape.partial_of(task.split, row, is_gated ? half : 0, own_output),
                       int(shape.output_count - own_output), own);
      } else if (half == 0 || !is_gated) {
        shape.finish(y, bias, row, own_output, own, staged_sums(place + quads_per_tile));
      }
    }
    sync_subgroup();
  }
}
