// The portable product. A group makes 128 x 128 results and each thread 8 x 8 of them, so a value
// read from shared memory is used eight times. The next slab is fetched while this one is used.
// variants: ELEMENT=f32 RESULT=f32
// variants: ELEMENT=bf16 RESULT=bf16|f32
// variants: ELEMENT=f16 RESULT=f16|f32

import blocks;
import product;

static const uint edge = 128;
static const uint slab_depth = 16;

/// [operand][depth][quad]
groupshared float4 slabs[2][slab_depth][edge / 4];

/// Shuffles quads, so that neighbouring threads meet different banks when writing and reading alike.
uint place_of(uint depth, uint quad) { return (quad / 2) ^ (depth / 4) ^ (quad % 2 * 20); }

/// Which 4 x 4 block of a slab a thread fetches: its quad and its first depth. Neighbouring threads
/// take neighbouring memory.
uint2 block_of(Operand layout, uint thread) {
  const uint index = thread % 128;
  return layout.depth_stride == 1 ? uint2(index / 4, index % 4 * 4) : uint2(index % 32, index / 32 * 4);
}

/// As it lies in memory.
Block fetch(Input<ELEMENT> matrix, Operand layout, uint batch, uint2 at, uint2 size) {
  const uint index = batch * layout.batch_stride + at.x * layout.outer_stride + at.y * layout.depth_stride;
  const int2 remaining = int2(size - at);
  if (layout.depth_stride == 1) {
    return load_block(matrix, index, layout.outer_stride, remaining.x, remaining.y);
  }
  return load_block(matrix, index, layout.depth_stride, remaining.y, remaining.x);
}

[shader("compute")] [numthreads(group_size, 1, 1)]
void matmul(uniform Product product, uniform Operand a_layout, uniform Operand b_layout,
            uniform Input<ELEMENT> a, uniform Input<ELEMENT> b, uniform Input<f32> bias,
            uniform Output<RESULT> c, uint3 group : SV_GroupID, uint thread : SV_GroupIndex) {
  const uint3 tile = product.tile_of(group, edge);
  if (tile.x >= product.batch_count) return;

  // Half of the threads fetch a, and half b.
  const uint side = thread / 128;
  const Operand layout = side == 0 ? a_layout : b_layout;
  const uint2 block = block_of(layout, thread);
  const uint outer = (side == 0 ? tile.y : tile.z) + block.x * 4;
  const uint2 size = uint2(side == 0 ? product.m : product.n, product.k);
  const uint2 own = uint2(thread / 16, thread % 16);

  Block sums[2][2] = {{Block(0.0), Block(0.0)}, {Block(0.0), Block(0.0)}};
  for (uint depth = 0; depth < product.k + slab_depth; depth += slab_depth) {
    Block next;
    if (side == 0) {
      next = fetch(a, layout, tile.x, uint2(outer, depth + block.y), size);
    } else {
      next = fetch(b, layout, tile.x, uint2(outer, depth + block.y), size);
    }
    if (depth > 0) {
      for (uint first = 0; first < slab_depth; first += 4) {
        const uint4 places = uint4(place_of(first, 2 * own.x), place_of(first, 2 * own.x + 1),
                                   place_of(first, 2 * own.y), place_of(first, 2 * own.y + 1));
        [ForceUnroll] for (uint i = 0; i < 4; ++i) {
          const float4 down[2] = {slabs[0][first + i][places.x], slabs[0][first + i][places.y]};
          const float4 across[2] = {slabs[1][first + i][places.z], slabs[1][first + i][places.w]};
          [ForceUnroll] for (uint j = 0; j < 4; ++j) sums[j / 2][j % 2].accumulate(down[j / 2], across[j % 2]);
        }
      }
    }
    GroupMemoryBarrierWithGroupSync();
    if (layout.depth_stride == 1) next = next.transposed();
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      slabs[side][block.y + i][place_of(block.y, block.x)] = next.rows[i];
    }
    GroupMemoryBarrierWithGroupSync();
  }

  // Rows move up in turn, so that the code which writes one is compiled once.
  [loop] for (uint row = 0; row < 8; ++row) {
    product.finish(c, bias, tile + uint3(0, own.x * 8 + row, own.y * 8), pack_size,
                   Pack(sums[0][0].rows[0], sums[0][1].rows[0]));
    [ForceUnroll] for (uint i = 0; i < 14; ++i) {
      const uint from = i / 2 + 1;
      sums[i / 8][i % 2].rows[i / 2 % 4] = sums[from / 4][i % 2].rows[from % 4];
    }
  }
}
