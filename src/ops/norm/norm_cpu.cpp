#include "kernels/norm_backward.h"
#include "kernels/norm_forward.h"
#include "ops/norm/norm.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd_rows.h"

namespace ingot::kernels {
namespace {

/// The heads count as rows. Those of a batch lie in one row of the tensors, unless each has only
/// one.
struct HeadBatch {
  size_t start(size_t stride, size_t head = 0) const {
    return batch.first / head_count * stride + batch.first % head_count * batch.width +
           head * distance(stride);
  }

  size_t distance(size_t stride) const { return head_count == 1 ? stride : batch.width; }

  simd::Rows of(const Binding& x, size_t stride) const {
    return simd::rows_at(x, start(stride), distance(stride));
  }

  const simd::Batch& batch;
  size_t head_count;
};

template <typename Arguments>
simd::Batches batches_of(const Arguments& arguments, const Binding& result) {
  simd::Batches batches(arguments.rows.count, arguments.rows.width, result);
  if (arguments.heads.count > 1) batches.period = arguments.heads.count;
  return batches;
}

/// Writes x plus the residual, as it is then stored.
void add_residual(const NormForward& arguments, const HeadBatch& heads, Scratch& scratch) {
  const NormStrides& strides = arguments.strides;
  const size_t width = heads.batch.width;
  for (size_t head = 0; head < heads.batch.count; ++head) {
    const Scratch::Scope scope(scratch);
    const float* x = load_floats(arguments.x, heads.start(strides.x, head), width, scratch);
    const float* residual =
        load_floats(arguments.residual, heads.start(strides.residual, head), width, scratch);
    float* sum = room_for(arguments.sum, heads.start(strides.sum, head), width, scratch);
    for (size_t i = 0; i < width; ++i) sum[i] = x[i] + residual[i];
    store_floats(arguments.sum, heads.start(strides.sum, head), width, sum);
  }
}

void differentiate(const NormBackward& arguments, const simd::Batch& batch, float* sums) {
  const NormGradientStrides& strides = arguments.strides;
  const HeadBatch heads{batch, arguments.heads.count};
  const simd::Norm norm{.x = heads.of(arguments.x, strides.x),
                        .weight = elements<float>(arguments.weight),
                        .statistics = elements<float>(arguments.statistics) + 2 * batch.first,
                        .is_centered = arguments.heads.centered != 0};
  simd::differentiate_norm(batch, norm,
                           {.dy = heads.of(arguments.dy, strides.dy),
                            .dsum = heads.of(arguments.dsum, strides.dsum),
                            .dx = heads.of(arguments.dx, strides.dx),
                            .sums = sums});
}

}  // namespace

void run_on_host(const NormForward& arguments, ThreadPool& threads) {
  const NormStrides& strides = arguments.strides;
  const float* weight = elements<float>(arguments.weight);
  const float* bias = elements<float>(arguments.bias);
  float* statistics = elements<float>(arguments.statistics);
  batches_of(arguments, arguments.y).run(threads, [&](const simd::Batch& batch, Scratch& scratch) {
    const HeadBatch heads{batch, arguments.heads.count};
    if (arguments.has_residual) add_residual(arguments, heads, scratch);
    const simd::Norm norm{.x = arguments.has_residual ? heads.of(arguments.sum, strides.sum)
                                                      : heads.of(arguments.x, strides.x),
                          .weight = weight,
                          .statistics = statistics != nullptr ? statistics + 2 * batch.first
                                                              : scratch.floats(2 * batch.count),
                          .is_centered = arguments.heads.centered != 0};
    simd::normalise(batch, norm, arguments.epsilon, bias, heads.of(arguments.y, strides.y));
  });
}

void run_on_host(const NormBackward& arguments, ThreadPool& threads) {
  const simd::Batches batches = batches_of(arguments, arguments.dx);
  const auto use = static_cast<Partials>(arguments.partials_use);
  threads.for_each(arguments.group_count, 1, [&](size_t group, Scratch& scratch) {
    float* sums = use == Partials::none
                      ? nullptr
                      : elements<float>(arguments.partials) + 2 * group * batches.width;
    if (use == Partials::overwrite) std::fill_n(sums, 2 * batches.width, 0.0F);
    batches.run_part(group, arguments.group_count, scratch,
                     [&](const simd::Batch& batch, Scratch& /*scratch*/) {
                       differentiate(arguments, batch, sums);
                     });
  });
}

}  // namespace ingot::kernels
