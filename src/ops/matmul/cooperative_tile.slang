// A tile of the product on cooperative matrices. Each of four subgroups keeps a quarter. The
// next slab is fetched into registers while this one is used. A second shared buffer would save a
// barrier, and cost more by leaving room for fewer groups.
// A_DEEP and B_DEEP say that the operand is contiguous in depth. Its lines start on whole packs.

__exported import cooperative;
__exported import product;

static const uint across = 4 * TILE / tile_width;
static const uint edge = 8 * TILE;
static const uint slab_depth = 2 * TILE;
static const uint pack_count = edge * slab_depth / pack_size / thread_count;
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
  uint4 packs[pack_count];
  uint places[pack_count];  ///< Of the next whole slab's, counted in packs.

  __init(Operand layout, uint batch, uint outer, uint2 size, uint thread) {
    first = batch * layout.batch_stride + outer * layout.outer_stride;
    line_stride = deep != 0 ? layout.outer_stride : layout.depth_stride;
    last = oriented(size - uint2(outer, 0) - 1) & uint2(~0u, ~(pack_size - 1));
    own = uint2(thread / line_packs, thread % line_packs * pack_size);
    // Eight neighbours store at once, and lines that are four apart share no bank.
    if (line_packs == 4) own.x = own.x / 8 * 8 + own.x % 2 * 4 + own.x % 8 / 2;
    if (size.y == 0) {
      first = 0;
      last = 0;
    }
  }

  /// From an outer position and a depth to a line and a place along it, or back.
  static uint2 oriented(uint2 at) { return deep != 0 ? at : at.yx; }
  uint2 position(uint i, uint depth) {
    return own + uint2(i * line_step, 0) + oriented(uint2(0, depth));
  }

  /// Beyond the matrix it reads the edge again. Those results are dropped, and that depth is
  /// masked.
  uint index_of(uint i, uint depth) {
    const uint2 at = min(position(i, depth), last);
    return first + at.x * line_stride + at.y;
  }

  /// Fetches a whole slab, and if there are `more`, moves on to the next.
  [mutating] void fetch_whole(Ordered<ELEMENT> matrix, bool more) {
    const uint step = more ? slab_depth * (deep != 0 ? 1 : line_stride) / pack_size : 0;
    [ForceUnroll] for (uint i = 0; i < pack_count; ++i) {
      packs[i] = matrix.data.LoadAligned<uint4>(16 * places[i]);
      places[i] += step;
    }
  }

  /// With zeros from depth `k` on. The first whole slab comes next.
  [mutating] void fetch_last(Ordered<ELEMENT> matrix, uint depth, uint k) {
    [ForceUnroll] for (uint i = 0; i < pack_count; ++i) {
      places[i] = matrix.address(index_of(i, 0)) / 16;
      const int remaining = int(k - oriented(position(i, depth)).y);
      const int4 halves = deep != 0 ? remaining - int4(0, 2, 4, 6) : int4(2 * remaining);
      packs[i] = matrix.words(index_of(i, depth)) &
                 select(halves > 1, uint4(~0u), select(halves > 0, uint4(0xFFFF), uint4(0)));
    }
  }

  void stage(uint room) {
    [ForceUnroll] for (uint i = 0; i < pack_count; ++i) {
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

typealias OwnSums = Sums[4 * across];

[ForceInline]
void multiply_slab(inout OwnSums sums, uint2 corner) {
  [ForceUnroll] for (uint step = 0; step < slab_depth; step += tile_depth) {
    Right rights[across];
    [ForceUnroll] for (uint j = 0; j < across; ++j) {
      const uint from = slab_room + SlabOfB.place_of(corner.y + j * tile_width, step);
      rights[j] = Right.Load<b_order>(staged, from, SlabOfB.stride);
    }
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const uint from = SlabOfA.place_of(corner.x + i * TILE, step);
      const Left left = Left.Load<a_order>(staged, from, SlabOfA.stride);
      [ForceUnroll] for (uint j = 0; j < across; ++j) {
        sums[i * across + j] = multiply_add(left, rights[j], sums[i * across + j]);
      }
    }
  }
}

Pack staged_sums(uint place) { return Pack(asfloat(staged[place]), asfloat(staged[place + 1])); }

void store_whole(Output<RESULT> c, uint index, Pack sums) {
  if (RESULT.size_bytes == 2) return c.set_words(index, narrow_to_words<RESULT>(sums));
  c.set_words(index, asuint(sums.low()));
  c.set_words(index + 4, asuint(sums.high()));
}

[ForceInline]
void multiply_tile(Product product, Operand a_layout, Operand b_layout, uint3 tile,
                   Ordered<ELEMENT> a, Ordered<ELEMENT> b, Input<f32> bias, Output<RESULT> c,
                   uint thread) {
  const uint subgroup = thread / LANES;
  const uint2 corner = uint2(subgroup / 2, subgroup % 2) * 4 * TILE;

  OwnSums sums;
  [ForceUnroll] for (uint i = 0; i < 4 * across; ++i) sums[i] = Sums(0.0);

  SlabOfA a_slab = SlabOfA(a_layout, tile.x, tile.y, uint2(product.m, product.k), thread);
  SlabOfB b_slab = SlabOfB(b_layout, tile.x, tile.z, uint2(product.n, product.k), thread);
  // The last slab goes first, so that the loop has neither a mask nor a branch.
  const uint last_depth = (max(product.k, 1) - 1) / slab_depth * slab_depth;
  a_slab.fetch_last(a, last_depth, product.k);
  b_slab.fetch_last(b, last_depth, product.k);
  uint depth = 0;
  do {
    a_slab.stage(0);
    b_slab.stage(slab_room);
    a_slab.fetch_whole(a, depth + slab_depth < last_depth);
    b_slab.fetch_whole(b, depth + slab_depth < last_depth);
    GroupMemoryBarrierWithGroupSync();
    multiply_slab(sums, corner);
    GroupMemoryBarrierWithGroupSync();
    depth += slab_depth;
  } while (depth <= last_depth);

  // A matrix's layout among lanes is unspecified, so results leave through shared memory, a row of
  // matrices at a time.
  static const uint row_packs = 4 * packs_per_tile;
  static const uint row_step = LANES / row_packs;
  const uint room = subgroup * TILE * result_stride;
  const uint2 own = uint2(thread % LANES / row_packs, thread % row_packs);
  const uint3 start = tile + uint3(0, corner + own * uint2(1, pack_size));
  const uint first = start.x * product.c_batch_stride + start.y * product.c_stride + start.z;
  const bool is_whole = start.z + pack_size <= product.n && product.accumulates == 0 &&
                        product.c_stride % pack_size == 0 && c.is_aligned(first);
  const Pack offsets = bias.load(start.z, is_whole && product.has_bias != 0 ? int(pack_size) : 0);
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    [ForceUnroll] for (uint j = 0; j < across; ++j) {
      sums[i * across + j].Store<Order.RowMajor>(staged, room + j * tile_width / 4, result_stride);
    }
    GroupMemoryBarrierWithWaveSync();
    const uint place = room + own.x * result_stride + 2 * own.y;
    if (is_whole && start.y + (i + 1) * TILE - row_step < product.m) {
      [ForceUnroll] for (uint row = 0; row < TILE; row += row_step) {
        store_whole(c, first + (i * TILE + row) * product.c_stride,
                    staged_sums(place + row * result_stride) + offsets);
      }
    } else {
      [loop] for (uint row = 0; row < TILE; row += row_step) {
        product.finish(c, bias, start + uint3(0, i * TILE + row, 0),
                       staged_sums(place + row * result_stride));
      }
    }
    GroupMemoryBarrierWithWaveSync();
  }
}
