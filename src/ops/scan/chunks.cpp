#include "kernels/chunk_gradients.h"
#include "kernels/chunk_walks.h"
#include "ops/scan/chunk_sizes.h"
#include "ops/scan/operands.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Smaller heads would be mostly padding.
constexpr int64_t least_head_size = 64;

struct Chunks : ScanOperands {
  int64_t chunk_count() const { return divide_up(time(), chunks::length); }
  int64_t strip_count() const { return divide_up(heads.value_size, chunks::strip_width); }

  Shape saved_shape(int64_t width) const {
    return {line_count(), chunk_count(), 2, strip_count() * chunks::strip_width, width};
  }
  View allocate(Shape shape, DType dtype = DType::bf16) const {
    return View::allocate(value.device, std::move(shape), dtype);
  }

  template <typename Arguments, typename... Views>
  void launch(const kernels::KernelSet<Arguments>& kernel, int64_t group_count,
              uint32_t shared_bytes, const Views&... views) const {
    Launch planned =
        plan_on_gpu(value.device, kernel,
                    {to_kernel(heads), u32(time()), u32(line_count()), views...}, group_count);
    planned.shared_bytes = shared_bytes;
    launch_whole(value.device, planned);
  }

  template <typename Arguments, typename... Views>
  void walk(const kernels::KernelSet<Arguments>& kernel, const Views&... views) const {
    launch(kernel, line_count() * strip_count(), chunks::walk_shared_bytes, views...);
  }

  /// Each chunk's two squares, and its factors.
  std::pair<View, View> prepare() const {
    const int64_t count = line_count() * chunk_count();
    const View squares = allocate({count, 2, chunks::length, chunks::length});
    const View factors = allocate({count, sizeof(chunks::Factors) / sizeof(float)}, DType::f32);
    launch(kernels::prepare_chunks, count, chunks::walk_shared_bytes, query, key, gates, examples,
           squares, factors);
    return {squares, factors};
  }
};

}  // namespace

bool suits_chunks(const ScanOperands& operands) {
  const auto& [heads, query, key, value, gates, examples] = operands;
  const DeviceInfo& info = value.device.info();
  const Shape largest = Chunks{operands}.saved_shape(chunks::key_width);
  return info.cuda_capability >= 80 && query.dtype == DType::bf16 && key.dtype == DType::bf16 &&
         value.dtype == DType::bf16 && operands.time() >= chunks::length &&
         std::min(heads.key_size, heads.value_size) >= least_head_size &&
         (heads.key_size | heads.value_size | query.offset | key.offset | value.offset) %
                 pack_size ==
             0 &&
         size_of(DType::bf16, element_count(largest)) <= info.max_binding_bytes;
}

void scan_in_chunks(const ScanOperands& operands, const View& output) {
  const Chunks scan{operands};
  const auto [squares, factors] = scan.prepare();
  scan.walk(kernels::walk_chunks, scan.query, scan.key, scan.value, squares, factors, output,
            View{}, View{});
}

Gradients scan_back_in_chunks(const ScanOperands& operands, const View& upstream) {
  const Chunks scan{operands};
  const auto& [heads, query, key, value, gates, examples] = operands;
  const auto [squares, factors] = scan.prepare();
  const View states = scan.allocate(scan.saved_shape(chunks::key_width));
  const View rows = scan.allocate(scan.saved_shape(chunks::length));
  scan.walk(kernels::walk_chunks, View{}, key, value, squares, factors, View{}, states, rows);
  const View for_value = scan.allocate(value.shape);
  scan.walk(kernels::walk_chunks_back, query, key, upstream, squares, factors, for_value, states,
            rows);

  const View for_query = scan.allocate(query.shape);
  const View for_key = scan.allocate(key.shape);
  const View for_gates = scan.allocate(gates.shape, DType::f32);
  scan.launch(kernels::find_chunk_gradients,
              scan.batch_count() * heads.key_head_count * scan.chunk_count(),
              chunks::gradient_shared_bytes, query, key, value, upstream, factors, states, rows,
              for_query, for_key, for_gates);
  return {Tensor(for_query), Tensor(for_key), Tensor(for_value), Tensor(for_gates)};
}

}  // namespace ingot
