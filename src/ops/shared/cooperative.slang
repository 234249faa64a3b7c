// Cooperative matrices, for Vulkan. The importing source sets ELEMENT, the edge TILE of a matrix,
// and the LANES of a subgroup. They load from and store to shared arrays of uint4.

__exported import memory;

#define MATRIX_ELEMENT_bf16 BFloat16
#define MATRIX_ELEMENT_f16 half
#define PASTE(a, b) a##b
#define MATRIX_ELEMENT(element) PASTE(MATRIX_ELEMENT_, element)

/// An input whose loads stay between the barriers where they are written. From a buffer that is
/// only read, NVIDIA's compiler moves them to just before their use, so nothing is fetched ahead.
typealias Ordered<E : IElement> = Output<E>;

// A matrix of sums has TILE rows, and unless the source says otherwise, the product is cubic.
#ifndef WIDTH
#define WIDTH TILE
#define DEPTH TILE
#endif
static const uint tile_width = WIDTH;
static const uint tile_depth = DEPTH;

typealias MatrixElement = MATRIX_ELEMENT(ELEMENT);
typealias Use = linalg.CoopMatMatrixUse;
typealias Order = linalg.CoopMatMatrixLayout;
typealias Left = linalg.CoopMat<MatrixElement, MemoryScope.Subgroup, TILE, DEPTH, Use.MatrixA>;
typealias Right = linalg.CoopMat<MatrixElement, MemoryScope.Subgroup, DEPTH, WIDTH, Use.MatrixB>;
typealias Sums = linalg.CoopMat<float, MemoryScope.Subgroup, TILE, WIDTH, Use.MatrixAccumulator>;

#ifdef HEAD_SIZE
/// Four would take attention on wide heads past 48 KiB of shared memory.
static const uint subgroup_count = HEAD_SIZE > 128 ? 2 : 4;
#else
static const uint subgroup_count = 4;
#endif
static const uint thread_count = subgroup_count * LANES;
static const uint packs_per_tile = TILE / pack_size;
static const uint quads_per_tile = TILE / 4;

Sums multiply_add(Left left, Right right, Sums sums) {
  return linalg.coopMatMulAdd<float, false>(left, right, sums);
}
