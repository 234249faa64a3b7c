// The matrix units under multiply_blocks.slang: cooperative matrices, or CUDA's own instructions.
// Operands lie in `staged`, in lines that run along the depth.

#ifdef TARGET_CUDA
__exported import memory;

static const uint thread_count = 4 * LANES;
static const uint packs_per_tile = TILE / pack_size;
static const uint quads_per_tile = TILE / 4;
#else
__exported import cooperative;
#endif

#define PASTE(a, b) a##b

static const uint slab_packs = 8;
/// With a pack to spare, so that the lines of a matrix fall in different banks.
static const uint line_stride = slab_packs + 1;
static const uint weight_lines = 8 * TILE;
static const uint input_lines = TILES * TILE;

groupshared uint4 staged[(weight_lines + input_lines) * line_stride];

#ifdef TARGET_CUDA

#define MULTIPLY_ADD_bf16 "multiply_add_bf16($0, $1, $2, $3)"
#define MULTIPLY_ADD_f16 "multiply_add_f16($0, $1, $2, $3)"
#define MULTIPLY_ADD(element) PASTE(MULTIPLY_ADD_, element)

uint4 load_four_matrices(__ref uint4 line) { __intrinsic_asm "load_four_matrices($0)"; }
void store_pair(__ref uint4 quad, uint half, float2 pair) {
  __intrinsic_asm "(reinterpret_cast<float2*>($0)[$1] = $2)";
}
float4 multiply_half(float4 sums, uint4 a, uint b0, uint b1) {
  __intrinsic_asm MULTIPLY_ADD(ELEMENT);
}
void prefetch_address(uint8_t* address) { __intrinsic_asm "prefetch_address($0)"; }
void sync_subgroup() { __intrinsic_asm "__syncwarp()"; }
uint4 narrow_operands(Pack pack, bool are_finite) { return narrow_to_words<ELEMENT>(pack); }

typealias Left = uint4;
typealias Right = uint4;

/// The first eight columns, and the last.
struct Sums {
  float4 halves[2];

  __init(float value) { halves = {float4(value), float4(value)}; }
}

Left load_left(uint place, uint lane) {
  return load_four_matrices(staged[place + lane % 16 * line_stride + lane / 16]);
}
Right load_right(uint place, uint lane) {
  return load_four_matrices(staged[place + (lane % 8 + lane / 16 * 8) * line_stride + lane / 8 % 2]);
}

Sums multiply_add(Left left, Right right, Sums sums) {
  Sums result;
  result.halves = {multiply_half(sums.halves[0], left, right.x, right.y),
                   multiply_half(sums.halves[1], left, right.z, right.w)};
  return result;
}

void store_sums(Sums sums, uint place, uint lane) {
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    store_pair(staged[place + (lane / 4 + i % 2 * 8) * line_stride + i / 2 * 2 + lane % 4 / 2],
               lane % 2, i % 2 == 0 ? sums.halves[i / 2].xy : sums.halves[i / 2].zw);
  }
}

#else

void sync_subgroup() { GroupMemoryBarrierWithWaveSync(); }

#define IS_BF16_bf16 true
#define IS_BF16_f16 false
#define IS_BF16(element) PASTE(IS_BF16_, element)

/// A driver's own conversion to bf16 may cut the fraction off, and the exact one is slow. This takes
/// ties away from zero, and is told of what would carry into the sign.
uint4 narrow_operands(Pack pack, bool are_finite) {
  if (!IS_BF16(ELEMENT)) return narrow_to_words<ELEMENT>(pack);
  const uint4 low = asuint(float4(pack[0], pack[2], pack[4], pack[6])) + 0x8000;
  const uint4 high = asuint(float4(pack[1], pack[3], pack[5], pack[7])) + 0x8000;
  return low >> 16 | high & 0xFFFF0000u | (are_finite ? 0u : 0x7FC07FC0u);
}

Left load_left(uint place, uint lane) {
  return Left.Load<Order.RowMajor>(staged, place, line_stride);
}
Right load_right(uint place, uint lane) {
  return Right.Load<Order.ColumnMajor>(staged, place, line_stride);
}
void store_sums(Sums sums, uint place, uint lane) {
  sums.Store<Order.RowMajor>(staged, place, line_stride);
}

#endif
