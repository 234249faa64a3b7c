#include <algorithm>
#include <numeric>
#include <optional>

#include "kernels/multiply_digits.h"
#include "kernels/write_digits.h"
#include "ops/project/fused_product.h"
#include "ops/quantized/digits.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// One pass over the weights takes this many 16-bit rows. For more, unpacking them once is faster.
constexpr int64_t max_rows = 16;
// For one row, shorter ones do not repay the launch that writes the digits.
constexpr int64_t least_lone_depth = 2048;
// No launch here is divided, so a device whose bindings were made smaller takes the other kernels.
constexpr size_t binding_bytes = size_t{1} << 31;

int64_t digit_count(DType dtype) {
  return dtype == DType::f32 ? digits::wide_count : digits::narrow_count;
}

int tile_count_for(const View& x) {
  if (x.dtype != DType::f32) return 4;
  return std::min(
      static_cast<int>(divide_up(x.shape[0] * digits::wide_count, digits::tile_columns)), 3);
}

/// Nothing for a type that has no such kernel.
std::optional<digits::Staging> staging_of(DType dtype) {
  switch (dtype) {
    case DType::q3_k: return digits::q3_k_staging;
    case DType::q4_k: return digits::q4_k_staging;
    case DType::q5_k: return digits::q5_k_staging;
    case DType::q6_k: return digits::q6_k_staging;
    case DType::iq4_xs: return digits::iq4_xs_staging;
    default: return std::nullopt;
  }
}

/// The stages of each warp, and its sums.
uint32_t shared_bytes(DType dtype, int tile_count, int slice_count) {
  const digits::Staging staging = staging_of(dtype).value();
  const uint32_t row_bytes =
      16 * staging.row_packs * staging.count + 4 * tile_count * digits::tile_columns;
  return 2 * slice_count * digits::weight_rows * row_bytes;
}

/// Rows in the form of digits.h.
class Digits {
 public:
  Digits(const View& x, const RowNorm& norm);

  void operator()(const Matrix& matrix, const View& y, Finish finish) const;

 private:
  int tile_count_;
  int64_t pass_count_;
  float epsilon_;  // Negative without a norm.
  View words_;
  View squares_;
};

Digits::Digits(const View& x, const RowNorm& norm)
    : tile_count_(tile_count_for(x)),
      pass_count_(divide_up(x.shape[0],
                            int64_t{tile_count_} * digits::tile_columns / digit_count(x.dtype))),
      epsilon_(norm.weight.present() ? norm.epsilon : -1) {
  const int64_t block_count = x.shape[1] / digits::block_length;
  words_ = View::allocate(x.device, {pass_count_, block_count, tile_count_, digits::tile_packs, 4},
                          DType::i32);
  squares_ = View::allocate(x.device, {x.shape[0], block_count}, DType::f32);
  const kernels::WriteDigits arguments{.row_count = u32(x.shape[0]),
                                       .block_count = u32(block_count),
                                       .tile_count = u32(tile_count_),
                                       .has_norm = norm.weight.present(),
                                       .x = x,
                                       .norm_weight = norm.weight,
                                       .words = words_,
                                       .squares = squares_};
  launch_whole(x.device, starting_early(plan_on_gpu(x.device, kernels::write_digits, arguments,
                                                    divide_up(squares_.element_count(), 4))));
}

void Digits::operator()(const Matrix& matrix, const View& y, Finish finish) const {
  const View& weight = matrix.weight;
  const DeviceInfo& info = y.device.info();
  const int64_t block_count = squares_.shape[1];
  const int64_t strip_count =
      divide_up(y.shape[1], int64_t{finish.is_gated ? 1 : 2} * digits::weight_rows);
  // Only Hopper is known to have the shared memory for eight slices. With one tile and several
  // turns it has two groups of four instead, so that one works while the other adds up its sums.
  const bool is_hopper = info.cuda_capability == 90;
  const int groups_per_unit =
      is_hopper && tile_count_ == 1 && strip_count > info.compute_units ? 2 : 1;
  const int slice_count = is_hopper && block_count > 4 ? 8 / groups_per_unit : 4;
  // All groups have about as many strips.
  const int64_t turn_count = divide_up(
      strip_count, std::max<int64_t>(groups_per_unit * info.compute_units / pass_count_, 1));
  Launch launch =
      plan_on_gpu(y.device, kernels::multiply_digits,
                  {.row_count = u32(y.shape[0]),
                   .block_count = u32(block_count),
                   .output_count = u32(y.shape[1]),
                   .y_stride = u32(y.strides[0]),
                   .gated_offset = finish.is_gated ? u32(y.shape[1]) : 0,
                   .has_bias = matrix.bias.present(),
                   .accumulates = finish.accumulates,
                   .epsilon = epsilon_,
                   .scale = finish.scale,
                   .words = words_,
                   .squares = squares_,
                   .weights = weight,
                   .bias = matrix.bias,
                   .y = y},
                  divide_up(strip_count, turn_count) * pass_count_, {tile_count_, slice_count});
  launch.shared_bytes = shared_bytes(weight.dtype, tile_count_, slice_count);
  launch_whole(y.device, starting_early(launch));
}

}  // namespace

bool suits_digits(const View& x, const RowNorm& /*norm*/, const Matrix& matrix) {
  const DeviceInfo& info = x.device.info();
  const View& weight = matrix.weight;
  if (info.cuda_capability < 80 || info.max_binding_bytes < binding_bytes || !x.is_contiguous() ||
      !fits_binding(weight) || matrix.bounds.present() || is_invariant(x.device)) {
    return false;
  }
  const size_t alignment = std::gcd(size_of(weight.dtype, digits::block_length), size_t{16});
  return staging_of(weight.dtype) && weight.binding().offset_bytes % alignment == 0 &&
         x.shape[0] <= max_rows && (x.shape[0] > 1 || x.shape[1] >= least_lone_depth);
}

FusedProduct digit_product(const View& x, const RowNorm& norm) { return Digits(x, norm); }

}  // namespace ingot
