// A tile of the product on cooperative matrices. Each of four subgroups keeps 4 x 4 of them. The
// next slab is fetched into registers while this one is used. A second shared buffer would save a
// barrier, and cost more by leaving room for fewer groups.
// A_DEEP and B_DEEP say that the operand is contiguous in depth. Its lines start on whole packs.

__exported import cooperative;
__exported import product;

static const uint edge = 8 * TILE;
static const uint slab_depth = 2 * TILE;
static const uint packs_per_thread = edge * slab_depth / pack_size / thread_count;
static const uint slab_room = edge * (slab_depth / pack_size + 1);
static const uint result_stride = 4 * quads_per_tile + 1;

groupshared uint4 staged[2 * slab_room];

/// One operand's slab. It keeps the orientation that it has in memory, in lines that are padded by
/// a pack, so that a matrix's rows fall in different banks.
struct Slab<let deep : int> {
  static const uint line_packs = (deep != 0 ? slab_depth : edge) / pack_size;
  static const uint stride = line_packs + 1;
  static const uint line_step = thread_count / line_packs;

  uint first;        ///< The index of the tile's first element.
  uint line_stride;
  uint2 last;        ///< From there, the last line and the last pack's start that exist.
  uint2 own;         ///< Likewise, this thread's first pack.
  uint4 packs[packs_per_thread];

  __init(Operand layout, uint batch, uint outer, uint2 size, uint thread) {
    first = batch * layout.batch_stride + outer * layout.outer_stride;
    line_stride = deep != 0 ? layout.outer_stride : layout.depth_stride;
    last = oriented(size - uint2(outer, 0) - 1) & uint2(~0u, ~(pack_size - 1));
    own = uint2(thread / line_packs, thread % line_packs * pack_size);
  }

  /// From an outer position and a depth to a line and a place along it, or back.
  static uint2 oriented(uint2 at) { return deep != 0 ? at : at.yx; }
  uint2 position(uint i, uint depth) {
    return own + uint2(i * line_step, 0) + oriented(uint2(0, depth));
  }

  /// Beyond the matrix it reads the edge again. Those results are dropped, and that depth is
  /// masked.
  [mutating] void fetch(Input<ELEMENT> matrix, uint depth) {
    [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
      const uint2 at = min(position(i, depth), last);
      packs[i] = matrix.words(first + at.x * line_stride + at.y);
    }
  }

  /// Zeroes what was fetched from depth `k` on.
  [mutating] void mask(uint depth, uint k) {
    [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
      const int remaining = int(k - oriented(position(i, depth)).y);
      const int4 halves = deep != 0 ? remaining - int4(0, 2, 4, 6) : int4(2 * remaining);
      packs[i] &= select(halves > 1, uint4(~0u), select(halves > 0, uint4(0xFFFF), uint4(0)));
    }
  }

  void stage(uint room) {
    [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
      staged[room + (own.x + i * line_step) * stride + own.y / pack_size] = packs[i];
    }
  }

  static uint place_of(uint outer, uint depth) {
    return deep != 0 ? outer * stride + depth / pack_size : depth * stride + outer / pack_size;
  }
}

typealias SlabOfA = Slab<A_DEEP>;
typealias SlabOfB = Slab<B_DEEP>;
static const Order a_order = A_DEEP != 0 ? Order.RowMajor : Order.ColumnMajor;
static const Order b_order = B_DEEP != 0 ? Order.ColumnMajor : Order.RowMajor;

/// Allowing for a depth of 0 slows every product, so only those that may have it do.
[ForceInline]
void multiply_tile<let may_be_empty : bool>(
    Product product, Operand a_layout, Operand b_layout, uint3 tile, Input<ELEMENT> a,
    Input<ELEMENT> b, Input<f32> bias, Output<RESULT> c, uint thread) {
  const uint subgroup = thread / LANES;
  const uint2 corner = uint2(subgroup / 2, subgroup % 2) * 4 * TILE;

  Sums sums[4][4];
  [ForceUnroll] for (uint i = 0; i < 16; ++i) sums[i / 4][i % 4] = Sums(0.0);

  SlabOfA a_slab = SlabOfA(a_layout, tile.x, tile.y, uint2(product.m, product.k), thread);
  SlabOfB b_slab = SlabOfB(b_layout, tile.x, tile.z, uint2(product.n, product.k), thread);
  if (!may_be_empty || product.k > 0) {
    a_slab.fetch(a, 0);
    b_slab.fetch(b, 0);
  }
  for (uint depth = 0; depth < product.k; depth += slab_depth) {
    if (depth + slab_depth > product.k) {
      a_slab.mask(depth, product.k);
      b_slab.mask(depth, product.k);
    }
    GroupMemoryBarrierWithGroupSync();
    a_slab.stage(0);
    b_slab.stage(slab_room);
    GroupMemoryBarrierWithGroupSync();
    a_slab.fetch(a, depth + slab_depth);
    b_slab.fetch(b, depth + slab_depth);

    [ForceUnroll] for (uint step = 0; step < slab_depth; step += TILE) {
      Right rights[4];
      [ForceUnroll] for (uint j = 0; j < 4; ++j) {
        const uint from = slab_room + SlabOfB.place_of(corner.y + j * TILE, step);
        rights[j] = Right.Load<b_order>(staged, from, SlabOfB.stride);
      }
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        const Left left =
            Left.Load<a_order>(staged, SlabOfA.place_of(corner.x + i * TILE, step), SlabOfA.stride);
        [ForceUnroll] for (uint j = 0; j < 4; ++j) {
          sums[i][j] = multiply_add(left, rights[j], sums[i][j]);
        }
      }
    }
  }
  GroupMemoryBarrierWithGroupSync();

  // A matrix's layout among lanes is unspecified, so results leave through shared memory, a row of
  // matrices at a time.
  const uint room = subgroup * TILE * result_stride;
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    [ForceUnroll] for (uint j = 0; j < 4; ++j) {
      sums[i][j].Store<Order.RowMajor>(staged, room + j * quads_per_tile, result_stride);
    }
    GroupMemoryBarrierWithWaveSync();
    for (uint pack = thread % LANES; pack < TILE * 4 * packs_per_tile; pack += LANES) {
      const uint2 at = uint2(pack / (4 * packs_per_tile), pack % (4 * packs_per_tile));
      const uint place = room + at.x * result_stride + at.y * 2;
      product.finish(c, bias, tile + uint3(0, corner + uint2(i * TILE + at.x, at.y * pack_size)),
                     Pack(asfloat(staged[place]), asfloat(staged[place + 1])));
    }
    GroupMemoryBarrierWithWaveSync();
  }
}
