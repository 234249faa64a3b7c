#include "ops/project/project.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "kernels/constants/project.h"
#include "kernels/constants/quantized.h"
#include "kernels/project.h"
#include "ops/matmul/multiply.h"
#include "ops/quantized/digit_product.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::project::rows_per_round;
using slang::quantized::unit_length;

/// FORMAT in weight_rows.slang.
int format_of(DType dtype) {
  return is_quantized(dtype) ? 3 : dtype == DType::f16 ? 2 : dtype == DType::bf16 ? 1 : 0;
}

// Groups for each compute unit. Fewer read the input less often; more hide more latency.
constexpr int64_t groups_per_unit = 2;

struct Matrix {
  View weight;
  View bias;

  int64_t row_count() const { return weight.shape[0]; }
};

bool is_followed_by(const View& first, const View& second) {
  return first.block == second.block && first.dtype == second.dtype &&
         (!first.present() || first.offset + first.element_count() == second.offset);
}

/// Layers that lie next to each other become one.
std::vector<Matrix> matrices_of(std::span<const LinearWeights> layers) {
  std::vector<Matrix> matrices;
  for (const LinearWeights& layer : layers) {
    const Matrix next{as_rows(layer.weight), as_f32_vector(layer.bias)};
    if (matrices.empty() || !is_followed_by(matrices.back().weight, next.weight) ||
        !is_followed_by(matrices.back().bias, next.bias)) {
      matrices.push_back(next);
      continue;
    }
    matrices.back().weight.shape[0] += next.row_count();
    if (next.bias.present()) matrices.back().bias.shape[0] += next.row_count();
  }
  return matrices;
}

/// The same bytes, which must be whole words.
View as_words(const View& x) {
  const auto words = [&](int64_t count) {
    return static_cast<int64_t>(size_of(x.dtype, count)) / 4;
  };
  return {x.device, x.block, DType::i32, words(x.offset), {words(x.element_count())}, {1}};
}

bool suits_kernel(const View& x, const std::vector<Matrix>& matrices, const View& norm_weight) {
  return !x.device.info().is_host && x.dtype == DType::f32 && x.shape[0] <= max_fused_rows &&
         x.shape[1] > 0 && (x.shape[1] | x.offset | norm_weight.offset) % pack_size == 0 &&
         std::ranges::all_of(
             matrices, [](const Matrix& matrix) { return matrix.weight.offset % pack_size == 0; });
}

/// A gate and what it gates cannot go to different launches, nor can the experts to choose from.
bool fits_one_launch(const std::vector<Matrix>& matrices) {
  const View& weight = matrices.front().weight;
  return matrices.size() == 1 &&
         weight.binding().size_bytes + binding_alignment <= weight.device.info().max_binding_bytes;
}

/// `settings` has all but the sizes.
void launch_kernel(kernels::Projection settings, const View& x, const View& norm_weight,
                   const Matrix& matrix, const View& y, const View& choices = {}) {
  const Device& device = x.device;
  const DType type = matrix.weight.dtype;
  const int64_t team_size = std::clamp<int64_t>(
      std::bit_ceil(u32(divide_up(x.shape[1], unit_length))), rows_per_round, group_size);
  const int64_t most_groups = divide_up(groups_per_unit * device.info().compute_units, y.shape[0]);
  launch_in_parts(device, {y.shape[1]}, [&](const Part& part) {
    const bool is_gated = settings.gated_offset != 0;
    const Range rows = is_gated || choices.present() ? Range{0, matrix.row_count()} : part[0];
    const RowTeams teams{divide_up(part[0].size() * (is_gated ? 2 : 1), rows_per_round), 0,
                         team_size};
    const int64_t round_count = std::max<int64_t>(divide_up(teams.group_count(), most_groups), 1);
    settings.input_count = u32(y.shape[0]);
    settings.depth = u32(x.shape[1]);
    settings.output_count = u32(part[0].size());
    settings.group_count = u32(divide_up(teams.group_count(), round_count));
    settings.round_count = u32(round_count);
    settings.y_stride = u32(y.strides[0]);
    settings.has_bias = matrix.bias.present();
    const View weight = matrix.weight.slice(0, rows);
    return starting_early(plan_on_gpu(device, kernels::project,
                                      {.shape = settings,
                                       .teams = teams,
                                       .x = x,
                                       .norm_weight = norm_weight,
                                       .weights = is_quantized(type) ? weight : as_words(weight),
                                       .bias = matrix.bias.slice(0, rows),
                                       .choices = choices,
                                       .y = y.slice(1, part[0])},
                                      settings.group_count * y.shape[0], {format_of(type)}));
  });
}

void launch_product(const View& x, const Matrix& matrix, const View& y, bool accumulates) {
  if (is_quantized(matrix.weight.dtype)) {
    return multiply_quantized(x, matrix.weight, y, accumulates, matrix.bias);
  }
  const View weight = widens_operands(x.device, x.dtype)
                          ? matrix.weight
                          : cast(Tensor(matrix.weight), x.dtype).view();
  multiply({one_batch(x), one_batch(weight), matrix.bias, one_batch(y), accumulates});
}

/// Moves each run of tensors that can share a buffer into one.
void place_in_runs(std::span<const Tensor> tensors) {
  const auto is_movable = [](const Tensor& x) {
    return x.defined() && !x.requires_grad() && x.is_contiguous() && !x.device().info().is_host &&
           x.view().offset == 0 && size_of(x.dtype(), x.element_count()) % 16 == 0;
  };
  while (!tensors.empty()) {
    const Tensor& first = tensors.front();
    const auto end = std::ranges::find_if_not(tensors, [&](const Tensor& x) {
      return is_movable(x) && is_movable(first) && x.dtype() == first.dtype();
    });
    const std::span<const Tensor> run(tensors.begin(), end);
    tensors = tensors.subspan(std::max<size_t>(run.size(), 1));
    if (run.size() < 2) continue;

    Shape shape = first.shape();
    for (const Tensor& x : run.subspan(1)) shape[0] += x.size(0);
    if (size_of(first.dtype(), element_count(shape)) > first.device().info().max_buffer_bytes)
      continue;
    const View together = View::allocate(first.device(), shape, first.dtype());
    Range rows;
    for (const Tensor& x : run) {
      rows = {rows.end, rows.end + x.size(0)};
      copy_into(Tensor(as_words(together.slice(0, rows))), Tensor(as_words(x.view())));
      x.move_to(together.slice(0, rows));
    }
  }
}

}  // namespace

Tensor project(const Tensor& x, std::span<const LinearWeights> layers,
               const ProjectOptions& options) {
  const NoGrad no_grad;
  const std::vector<Matrix> matrices = matrices_of(layers);
  const View norm_weight = as_f32_vector(options.norm_weight);
  View rows = as_rows(x);
  std::optional<Digits> digits;
  if (std::ranges::all_of(matrices,
                          [&](const Matrix& it) { return suits_digits(rows, it.weight); })) {
    digits.emplace(rows, norm_weight, options.norm_epsilon);
  }
  const bool is_fused = digits || suits_kernel(rows, matrices, norm_weight);
  if (!is_fused && norm_weight.present()) {
    rows = rms_norm(Tensor(rows), options.norm_weight, options.norm_epsilon).view();
  }
  // What the products leave undone follows as ops of its own.
  const bool gates = options.gated && is_fused && fits_one_launch(matrices);
  const bool scales = is_fused && gates == options.gated;
  const bool adds =
      options.sum.defined() && gates == options.gated && (scales || options.scale == 1);

  int64_t width = 0;
  for (const Matrix& matrix : matrices) width += matrix.row_count() / (gates ? 2 : 1);
  const View products = adds ? as_rows(options.sum)
                             : allocate_aligned_rows(x.device(), {rows.shape[0], width}, x.dtype());
  Range columns;
  for (const Matrix& matrix : matrices) {
    columns = {columns.end, columns.end + matrix.row_count() / (gates ? 2 : 1)};
    if (!is_fused) {
      launch_product(rows, matrix, products.slice(1, columns), adds);
      continue;
    }
    if (digits) {
      digits->multiply(matrix.weight, products.slice(1, columns),
                       {matrix.bias, gates, adds, scales ? options.scale : 1});
      continue;
    }
    launch_kernel({.gated_offset = gates ? u32(width) : 0,
                   .has_norm = norm_weight.present(),
                   .accumulates = adds,
                   .epsilon = options.norm_epsilon,
                   .scale = scales ? options.scale : 1},
                  rows, norm_weight, matrix, products.slice(1, columns));
  }

  Tensor y(products);
  if (gates != options.gated) y = swiglu(slice(y, 1, 0, width / 2), slice(y, 1, width / 2, width));
  if (!scales && options.scale != 1) y = y * options.scale;
  Shape shape = x.shape();
  shape.back() = y.size(1);
  y = reshape(y, shape);
  return options.sum.defined() && !adds ? y + options.sum : y;
}

bool can_project_chosen(const Tensor& x, std::span<const LinearWeights> layers,
                        const Tensor& norm_weight) {
  const std::vector<Matrix> matrices = matrices_of(layers);
  return suits_kernel(as_rows(x), matrices, as_f32_vector(norm_weight)) &&
         fits_one_launch(matrices) && layers.front().weight.size(2) % pack_size == 0;
}

Tensor project_chosen(const Tensor& x, std::span<const LinearWeights> layers, const Tensor& choices,
                      const ProjectOptions& options) {
  const Matrix matrix = matrices_of(layers).front();
  const View rows = as_rows(x);
  const int64_t count = choices.element_count();
  const View y = View::allocate(x.device(), {count, layers.front().weight.size(1)}, x.dtype());
  launch_kernel({.gated_offset = options.gated ? u32(matrix.row_count() / 2) : 0,
                 .choices_per_row = u32(count / rows.shape[0]),
                 .has_norm = options.norm_weight.defined(),
                 .epsilon = options.norm_epsilon,
                 .scale = options.scale},
                rows, as_f32_vector(options.norm_weight), matrix, y, as_flat(choices));
  return Tensor(y);
}

void place_together(std::span<const LinearWeights> layers) {
  for (const auto member : {&LinearWeights::weight, &LinearWeights::bias}) {
    std::vector<Tensor> tensors;
    for (const LinearWeights& layer : layers) tensors.push_back(layer.*member);
    place_in_runs(tensors);
  }
}

}  // namespace ingot
