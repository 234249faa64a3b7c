#pragma once

// What the row kernels need of CUDA that Slang cannot say: how the blocks of a cluster, which needs
// compute capability 9.0, share a result; and a prefetch.

constexpr int max_cluster_size = 16;

/// Tells the others that this block has started, and so has shared memory for them to write to.
__device__ inline void join_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed;");
#endif
}

/// Returns each block's `value`, by rank. Every thread calls it, once, after `join_cluster`.
__device__ inline float4* gather_from_cluster([[maybe_unused]] float4 value) {
  __shared__ float4 gathered[max_cluster_size];
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
  if (threadIdx.x < __clusterSizeInBlocks()) {
    void* place = __cluster_map_shared_rank(&gathered[__clusterRelativeBlockRank()], threadIdx.x);
    *static_cast<float4*>(place) = value;
  }
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
#endif
  return gathered;
}

__device__ inline void prefetch_address(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
