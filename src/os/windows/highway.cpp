// Highway's library is not packaged for this compiler. Its headers serve, with these functions.

#include <hwy/aligned_allocator.h>
#include <hwy/targets.h>
#include <malloc.h>

namespace hwy {

int64_t SupportedTargets() {
  const bool has_avx2 = __builtin_cpu_supports("x86-64-v3") && __builtin_cpu_supports("aes") &&
                        __builtin_cpu_supports("pclmul");
  const bool has_avx3 = has_avx2 && __builtin_cpu_supports("x86-64-v4");
  return HWY_SSE2 | (has_avx2 ? HWY_AVX2 : 0) | (has_avx3 ? HWY_AVX3 : 0);
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

void* AllocateAlignedBytes(size_t size_bytes, AllocPtr /*allocate*/, void* /*context*/) {
  return _aligned_malloc(size_bytes, HWY_ALIGNMENT);
}

void FreeAlignedBytes(const void* bytes, FreePtr /*free*/, void* /*context*/) {
  _aligned_free(const_cast<void*>(bytes));
}

}  // namespace hwy
