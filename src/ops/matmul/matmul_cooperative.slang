// The product on cooperative matrices. Each of four subgroups keeps 4 x 4 of them. Slabs pass through
// two shared buffers in turn, and the next is fetched into registers while this one is used.
// A_DEEP and B_DEEP say that the operand is contiguous in depth.
// specializes: matmul
// targets: spirv
// variants: ELEMENT=bf16 RESULT=bf16|f32 TILE=16 LANES=32 A_DEEP=0|1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16|f32 TILE=16 LANES=32 A_DEEP=0|1 B_DEEP=0|1
// variants: ELEMENT=f16 RESULT=f16|f32 TILE=8 LANES=8 A_DEEP=0|1 B_DEEP=0|1

import cooperative;
import product;

static const uint edge = 8 * TILE;
static const uint slab_depth = 32;
static const uint packs_per_thread = edge * slab_depth / pack_size / thread_count;
static const uint slab_room = edge * (slab_depth / pack_size + 1);
static const uint result_stride = 4 * quads_per_tile + 1;

groupshared uint4 staged[4 * slab_room];

/// One operand's slab. It keeps the orientation that it has in memory, in lines that are padded by a
/// pack, so that a matrix's rows fall in different banks.
struct Slab<let deep : int> {
  static const uint line_packs = (deep != 0 ? slab_depth : edge) / pack_size;
  static const uint stride = line_packs + 1;
  static const uint line_step = thread_count / line_packs;

  uint index;  ///< Of this thread's first pack in the next slab.
  uint line_stride;
  int2 remaining;  ///< Lines, and elements along them, from that pack on.
  bool is_regular;  ///< The tile is whole and every pack aligned.
  uint4 packs[packs_per_thread];

  __init(Input<ELEMENT> matrix, Operand layout, uint batch, uint outer, uint2 size, uint thread) {
    const uint2 first = deep != 0 ? uint2(outer, 0) : uint2(0, outer);
    const uint2 at = first + uint2(thread / line_packs, thread % line_packs * pack_size);
    line_stride = deep != 0 ? layout.outer_stride : layout.depth_stride;
    index = batch * layout.batch_stride + at.x * line_stride + at.y;
    remaining = int2((deep != 0 ? size : size.yx) - at);
    is_regular = outer + edge <= size.x && line_stride % pack_size == 0 && matrix.is_aligned(index);
  }

  [mutating] void fetch(Input<ELEMENT> matrix, bool is_whole) {
    if (is_regular && is_whole) {
      [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
        packs[i] = matrix.words(index + i * line_step * line_stride);
      }
    } else {
      [ForceUnroll] for (int i = 0; i < packs_per_thread; ++i) {
        packs[i] = matrix.load_words(index + i * line_step * line_stride,
                                     i * int(line_step) < remaining.x ? remaining.y : 0);
      }
    }
    index += deep != 0 ? slab_depth : slab_depth * line_stride;
    remaining -= deep != 0 ? int2(0, slab_depth) : int2(slab_depth, 0);
  }

  void stage(uint room, uint thread) {
    [ForceUnroll] for (uint i = 0; i < packs_per_thread; ++i) {
      staged[room + (thread / line_packs + i * line_step) * stride + thread % line_packs] = packs[i];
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

[shader("compute")] [numthreads(thread_count, 1, 1)]
void matmul_cooperative(uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
                        uniform Input<ELEMENT> a, uniform Input<ELEMENT> b, uniform Input<f32> bias,
                        uniform Output<RESULT> c,
                        uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint3 tile = product.tile_of(group, edge);
  if (tile.x >= product.batch_count) return;
  const uint subgroup = thread / LANES;
  const uint2 corner = uint2(subgroup / 2, subgroup % 2) * 4 * TILE;

  Sums sums[4][4];
  [ForceUnroll] for (uint i = 0; i < 16; ++i) sums[i / 4][i % 4] = Sums(0.0);

  SlabOfA a_slab = SlabOfA(a, a_layout, tile.x, tile.y, uint2(product.m, product.k), thread);
  SlabOfB b_slab = SlabOfB(b, b_layout, tile.x, tile.z, uint2(product.n, product.k), thread);
  a_slab.fetch(a, slab_depth <= product.k);
  b_slab.fetch(b, slab_depth <= product.k);
  for (uint depth = 0; depth < product.k; depth += slab_depth) {
    const uint a_room = depth / slab_depth % 2 * 2 * slab_room;
    const uint b_room = a_room + slab_room;
    a_slab.stage(a_room, thread);
    b_slab.stage(b_room, thread);
    GroupMemoryBarrierWithGroupSync();
    if (depth + slab_depth < product.k) {
      a_slab.fetch(a, depth + 2 * slab_depth <= product.k);
      b_slab.fetch(b, depth + 2 * slab_depth <= product.k);
    }

    [ForceUnroll] for (uint step = 0; step < slab_depth; step += TILE) {
      Right rights[4];
      [ForceUnroll] for (uint j = 0; j < 4; ++j) {
        rights[j] = Right.Load<b_order>(staged, b_room + SlabOfB.place_of(corner.y + j * TILE, step), SlabOfB.stride);
      }
      [ForceUnroll] for (uint i = 0; i < 4; ++i) {
        const Left left = Left.Load<a_order>(staged, a_room + SlabOfA.place_of(corner.x + i * TILE, step), SlabOfA.stride);
        [ForceUnroll] for (uint j = 0; j < 4; ++j) sums[i][j] = multiply_add(left, rights[j], sums[i][j]);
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
      product.finish(c, bias, tile + uint3(0, corner + uint2(i * TILE + at.x, at.y * pack_size)), pack_size,
                     Pack(asfloat(staged[place]), asfloat(staged[place + 1])));
    }
    GroupMemoryBarrierWithWaveSync();
  }
}
