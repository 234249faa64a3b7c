// The CPU's kernels in each instruction set that they are built for, as far as this processor has
// it.
#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <functional>
#include <limits>

#include "ingot/ops.h"
#include "ingot/rows.h"
#include "ops/shared/simd_rows.h"
#include "support/devices.h"

namespace ingot::testing {
namespace {

using RowOp = std::function<void(const Tensor& x, const Tensor& other, const Tensor& result)>;

Device cpu() { return shared_device("cpu", {.check_memory = true}); }

void in_each_instruction_set(const std::function<void()>& check) {
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t wanted : {-1LL, HWY_AVX2, HWY_SSE2}) {
    const int64_t targets = wanted & supported;
    if (targets == 0) continue;
    hwy::SetSupportedTargetsForTest(targets);
    SCOPED_TRACE(hwy::TargetName(targets & -targets));
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Rows go in batches, and a large result goes past the cache. Neither may change a bit.
void expect_the_bits_of_lone_rows(const RowOp& op, const Tensor& inputs) {
  const int64_t count = inputs.size(0) - 1;
  const int64_t width = inputs.size(1);
  const Tensor x = slice(inputs, 0, 0, count);
  const Tensor other = slice(inputs, 0, 1, count + 1);
  // An odd stride starts the rows at every place in a line of the cache.
  const Tensor together = zeros(cpu(), {count, width + 1}, x.dtype());
  op(x, other, slice(together, 1, 0, width));

  for (const int64_t first : {int64_t{0}, count / 2 - 20, count - 40}) {
    for (int64_t row = first; row < first + 40; ++row) {
      const auto own = [&](const Tensor& all) { return slice(all, 0, row, row + 1); };
      const Tensor alone = zeros(cpu(), {1, width + 1}, x.dtype());
      op(own(x), own(other), slice(alone, 1, 0, width));
      ASSERT_EQ(own(together).to_floats(), alone.to_floats())
          << to_string(x.dtype()) << ", row " << row << " of width " << width;
    }
  }
}

/// Three heads to a row.
rows::Norm norm_of(const Tensor& x, const Tensor& y) {
  return {.x = x,
          .weight = random_normal({x.size(1) / 3}, Random(cpu(), 2).next()),
          .y = y,
          .statistics = Tensor::empty(cpu(), {x.size(0), 3, 2})};
}

TEST(InstructionSets, ARowsResultDoesNotDependOnHowManyThereAre) {
  const std::vector<RowOp> ops{
      [](auto& x, auto&, auto& y) { rows::softmax(x, y, {.scale = 0.3F}); },
      [](auto& y, auto& dy, auto& dx) { rows::log_softmax_backward(y, dy, dx, 0.3F); },
      [](auto& x, auto&, auto& y) { rows::rms_norm(norm_of(x, y)); },
      [](auto& x, auto& dy, auto& dx) {
        const rows::Norm norm = norm_of(x, dx);
        rows::layer_norm(norm);
        rows::layer_norm_backward({.x = x,
                                   .weight = norm.weight,
                                   .statistics = norm.statistics,
                                   .dy = dy,
                                   .dsum = x,
                                   .dx = dx});
      }};
  const Random random(cpu(), 1);
  for (const auto& [dtype, width] :
       {std::pair{DType::f32, 42}, {DType::bf16, 222}, {DType::f16, 132}}) {
    const auto count =
        static_cast<int64_t>(simd::Batches::least_bypassing_bytes / size_of(dtype, width) + 1);
    const Tensor inputs = cast(random_normal({count + 1, width}, random.next()), dtype);
    in_each_instruction_set([&] {
      for (const RowOp& op : ops) expect_the_bits_of_lone_rows(op, inputs);
    });
  }
}

TEST(InstructionSets, F16KeepsInfinitiesAndNaN) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor x = Tensor::from_floats(
      cpu(), {8},
      std::vector{65519.0F, 65520.0F, -1e5F, 1e30F, infinity, -infinity, nan, 0x1p-24F});
  in_each_instruction_set([&] {
    EXPECT_THAT(cast(cast(x, DType::f16), DType::f32).to_floats(),
                ::testing::ElementsAre(65504, infinity, -infinity, infinity, infinity, -infinity,
                                       ::testing::IsNan(), 0x1p-24F));
  });
}

}  // namespace
}  // namespace ingot::testing
