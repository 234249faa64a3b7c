// A tile of the portable product. A group makes 128 x 128 results and each thread 8 x 8 of them, so a value
// read from shared memory is used eight times. The next slab is fetched while this one is used.
//
// A thread's eight rows, and its eight columns, lie 16 apart. Neighbouring threads then touch
// neighbouring elements whichever way an operand lies, with no need of vector accesses or
// alignment.

import blocks;
__exported import product;

static const uint edge = 128;
static const uint spacing = 16;
static const uint slab_depth = 16;

/// [operand][depth][half][place]: a thread's first four values, and its last four.
groupshared float4 slabs[2][slab_depth][2][spacing];

/// Shuffled, so that threads which write along the depth meet different banks.
uint place_of(uint depth, uint first) { return (first ^ (depth % 8)) % spacing; }

/// The eight values of each slab of one operand that a thread brings in.
struct Fetcher {
  uint first;  ///< Of its rows in the tile.
  uint depth;  ///< In a slab.
  uint index;
  uint last_index;
  Operand layout;
  Pack values;

  __init(Operand operand, uint batch, uint outer, uint2 size, uint thread) {
    layout = operand;
    first = layout.depth_stride == 1 ? thread / spacing : thread % spacing;
    depth = layout.depth_stride == 1 ? thread % spacing : thread / spacing;
    index = layout.index(batch, uint2(outer + first, depth));
    last_index = layout.index(batch, size - 1);
    values = Pack(0.0);
  }

  /// Beyond the matrix it reads whatever is there. Those results are dropped, and that depth is
  /// masked.
  [mutating] void fetch(Input<ELEMENT> matrix) {
    [ForceUnroll] for (uint i = 0; i < pack_size; ++i) {
      values[i] = matrix.at(min(index + i * spacing * layout.outer_stride, last_index));
    }
    index += slab_depth * layout.depth_stride;
  }

  void stage(uint side, uint remaining_depth) {
    const Pack masked = depth < remaining_depth ? values : Pack(0.0);
    slabs[side][depth][0][place_of(depth, first)] = masked.low();
    slabs[side][depth][1][place_of(depth, first)] = masked.high();
  }
}

[ForceInline]
void multiply_tile(Product product, Operand a_layout, Operand b_layout, uint3 tile,
                   Input<ELEMENT> a, Input<ELEMENT> b, Input<f32> bias, Output<RESULT> c,
                   uint thread) {
  // Threads 1 apart share a column and threads 2 apart a row, which halves the cost of their reads.
  const uint2 own = uint2((thread & 1) | (thread >> 3 & 14), (thread >> 1 & 7) | (thread >> 4 & 8));
  Fetcher from_a = Fetcher(a_layout, tile.x, tile.y, uint2(product.m, product.k), thread);
  Fetcher from_b = Fetcher(b_layout, tile.x, tile.z, uint2(product.n, product.k), thread);

  Block sums[2][2] = {{Block(0.0), Block(0.0)}, {Block(0.0), Block(0.0)}};
  if (product.k > 0) {
    from_a.fetch(a);
    from_b.fetch(b);
  }
  for (uint depth = 0; depth < product.k; depth += slab_depth) {
    from_a.stage(0, product.k - depth);
    from_b.stage(1, product.k - depth);
    GroupMemoryBarrierWithGroupSync();
    from_a.fetch(a);
    from_b.fetch(b);
    for (uint first = 0; first < slab_depth; first += 8) {
      [ForceUnroll] for (uint step = 0; step < 8; ++step) {
        const uint i = first + step;
        const float4 down[2] =
            {slabs[0][i][0][place_of(i, own.x)], slabs[0][i][1][place_of(i, own.x)]};
        const float4 across[2] =
            {slabs[1][i][0][place_of(i, own.y)], slabs[1][i][1][place_of(i, own.y)]};
        [ForceUnroll] for (uint j = 0; j < 4; ++j) {
          sums[j / 2][j % 2].accumulate(down[j / 2], across[j % 2]);
        }
      }
    }
    GroupMemoryBarrierWithGroupSync();
  }

  // Rows move up in turn, so that the code which writes one is compiled once.
  [loop] for (uint row = 0; row < 8; ++row) {
    [ForceUnroll] for (uint i = 0; i < 8; ++i) {
      product.finish_one(c, bias, tile + uint3(0, own + uint2(row, i) * spacing),
                         sums[0][i / 4].rows[0][i % 4]);
    }
    [ForceUnroll] for (uint i = 0; i < 14; ++i) {
      const uint from = i / 2 + 1;
      sums[i / 8][i % 2].rows[i / 2 % 4] = sums[from / 4][i % 2].rows[from % 4];
    }
  }
}
