#include "ops/project/project.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "ops/matmul/multiply.h"
#include "ops/project/fused_product.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Up to this many, `multiply` and the CPU's integer product take each row on its own.
constexpr int64_t max_plain_rows = 4;

struct Kind {
  bool (*suits)(const View& x, const RowNorm& norm, const Matrix& matrix);
  FusedProduct (*prepare)(const View& x, const RowNorm& norm);
  bool takes_any_stack = false;  ///< Also one with biases, or with the clamped gate.
  /// For one row, fewer weights in all do not repay the launch that prepares it.
  int64_t least_lone_weights = 0;
};

// Where several suit, the first is the fastest.
constexpr std::array kinds{
    Kind{suits_fp8, fp8_product},
    Kind{.suits = suits_digits, .prepare = digit_product, .least_lone_weights = 1 << 24},
    Kind{suits_vectors, vector_product},
    Kind{suits_tiles, tile_product},
    Kind{.suits = suits_fp4, .prepare = fp4_product, .takes_any_stack = true},
    Kind{suits_blocks, block_product}};

const Kind* find_kind(const View& x, const RowNorm& norm, std::span<const Matrix> matrices) {
  int64_t weight_count = 0;
  for (const Matrix& matrix : matrices) weight_count += matrix.weight.element_count();
  const auto found = std::ranges::find_if(kinds, [&](const Kind& kind) {
    return (x.shape[0] > 1 || weight_count >= kind.least_lone_weights) &&
           std::ranges::all_of(matrices, [&](const Matrix& it) { return kind.suits(x, norm, it); });
  });
  return found != kinds.end() && x.element_count() > 0 ? &*found : nullptr;
}

RowNorm norm_of(const ProjectOptions& options) {
  return {as_f32_vector(options.norm_weight), options.norm_epsilon};
}

bool is_followed_by(const View& first, const View& second) {
  return first.block == second.block && first.dtype == second.dtype &&
         (!first.present() || first.offset + first.element_count() == second.offset);
}

/// Layers that lie next to each other become one.
std::vector<Matrix> matrices_of(std::span<const LinearWeights> layers, const View& bounds = {}) {
  constexpr std::array members{&Matrix::weight, &Matrix::bias, &Matrix::scales};
  std::vector<Matrix> matrices;
  for (const LinearWeights& layer : layers) {
    const Matrix next{as_rows(layer.weight), as_f32_vector(layer.bias), as_f32_vector(layer.scales),
                      bounds};
    const auto follows = [&](auto member) {
      return is_followed_by(matrices.back().*member, next.*member);
    };
    if (matrices.empty() || !std::ranges::all_of(members, follows)) {
      matrices.push_back(next);
      continue;
    }
    for (const auto member : members) {
      if ((next.*member).present()) (matrices.back().*member).shape[0] += next.row_count();
    }
  }
  return matrices;
}

/// A gate and what it gates cannot go to different launches, nor can the experts to choose from.
bool fits_one_launch(std::span<const Matrix> matrices) {
  return matrices.size() == 1 && fits_binding(matrices.front().weight);
}

void multiply_plainly(const View& x, const Matrix& matrix, const View& y, bool accumulates) {
  if (matrix.scales.present()) return fp8_product(x, {})(matrix, y, {.accumulates = accumulates});
  if (is_quantized(matrix.weight.dtype)) {
    return multiply_quantized(x, matrix.weight, y, accumulates, matrix.bias);
  }
  const View weight = widens_operands(x.device, x.dtype)
                          ? matrix.weight
                          : cast(Tensor(matrix.weight), x.dtype).view();
  multiply({.a = one_batch(x),
            .b = one_batch(weight),
            .bias = matrix.bias,
            .c = one_batch(y),
            .accumulates = accumulates,
            .is_repeated = is_full_pass(x.shape[0])});
}

Tensor project_matrices(const Tensor& x, std::span<const Matrix> matrices,
                        const ProjectOptions& options) {
  const NoGrad no_grad;
  View rows = as_rows(x);
  const RowNorm norm = norm_of(options);
  const Kind* kind = find_kind(rows, norm, matrices);
  const FusedProduct product = kind != nullptr ? kind->prepare(rows, norm) : nullptr;
  if (!product && norm.weight.present()) {
    rows = rms_norm(Tensor(rows), options.norm_weight, options.norm_epsilon).view();
  }
  // What the products leave undone follows as ops of its own.
  const bool gates = options.gated && product && fits_one_launch(matrices);
  const bool scales = product && gates == options.gated;
  const bool adds =
      options.sum.defined() && gates == options.gated && (scales || options.scale == 1);

  const auto width_of = [&](const Matrix& matrix) { return matrix.own_rows() / (gates ? 2 : 1); };
  int64_t width = 0;
  for (const Matrix& matrix : matrices) width += width_of(matrix);
  const View products = adds ? as_rows(options.sum)
                             : allocate_aligned_rows(x.device(), {rows.shape[0], width}, x.dtype());
  Range columns;
  for (const Matrix& matrix : matrices) {
    columns = {columns.end, columns.end + width_of(matrix)};
    if (product) {
      product(matrix, products.slice(1, columns),
              {gates, adds, scales ? options.scale : 1, options.clamps});
    } else {
      multiply_plainly(rows, matrix, products.slice(1, columns), adds);
    }
  }

  Tensor y(products);
  if (gates != options.gated) y = swiglu(slice(y, 1, 0, width / 2), slice(y, 1, width / 2, width));
  if (!scales && options.scale != 1) y = y * options.scale;
  Shape shape = x.shape();
  shape.back() = y.size(1);
  y = reshape(y, shape);
  return options.sum.defined() && !adds ? y + options.sum : y;
}

/// Takes only kernels whose order of sums does not depend on the count of rows. Where matrix units
/// have none, a GPU multiplies each row on its own.
Tensor project_invariantly(const Tensor& x, std::span<const Matrix> matrices,
                           const ProjectOptions& options) {
  const RowNorm norm = norm_of(options);
  const View all = as_rows(x);
  const int64_t most = invariant_rows(x.device());
  const bool is_fused = find_kind(all.slice(0, {0, std::min(all.shape[0], most)}), norm, matrices);
  const bool widens = !is_fused && !x.device().info().is_host && x.dtype() != DType::f32;
  const Tensor sums = options.sum.defined() ? Tensor(as_rows(options.sum)) : Tensor();
  return in_pieces(
      x, is_fused || widens ? most : max_plain_rows, [&](const Tensor& rows, int64_t first) {
        ProjectOptions own = options;
        if (sums.defined()) own.sum = slice(sums, 0, first, first + rows.size(0));
        if (!widens) return project_matrices(rows, matrices, own);
        if (sums.defined()) own.sum = cast(own.sum, DType::f32);
        return cast(project_invariantly(cast(rows, DType::f32), matrices, own), x.dtype());
      });
}

}  // namespace

int64_t invariant_rows(const Device& device) {
  return device.info().is_host ? max_plain_rows : 256;
}

Tensor in_pieces(const Tensor& x, int64_t count,
                 const std::function<Tensor(const Tensor& rows, int64_t first)>& piece) {
  const Tensor rows(as_rows(x));
  std::vector<Tensor> parts;
  for (int64_t first = 0; first == 0 || first < rows.size(0); first += count)
    parts.push_back(piece(slice(rows, 0, first, std::min(first + count, rows.size(0))), first));
  Shape shape = x.shape();
  shape.back() = parts.front().size(1);
  return reshape(parts.size() == 1 ? parts.front() : concatenate(parts, 0), shape);
}

int64_t max_exact_rows(const Tensor& weight, DType dtype) {
  if (weight.dtype() == DType::fp8 || is_invariant(weight.device())) return 0;
  // Only the shape of the rows matters.
  const Matrix matrix{as_rows(weight)};
  View rows = matrix.weight.slice(0, {0, 2});
  rows.dtype = dtype;
  // From two rows on, tiles read the weights less often than vectors do.
  return suits_tiles(rows, {}, matrix) ? 1 : max_fused_rows;
}

Tensor project(const Tensor& x, std::span<const LinearWeights> layers,
               const ProjectOptions& options) {
  const NoGrad no_grad;
  return (is_invariant(x.device()) ? project_invariantly : project_matrices)(x, matrices_of(layers),
                                                                             options);
}

bool can_project_groups(const Tensor& x, std::span<const LinearWeights> layers,
                        const Tensor& bounds, bool clamps) {
  const std::vector<Matrix> matrices = matrices_of(layers, bounds.view());
  const Kind* kind = find_kind(as_rows(x), {}, matrices);
  if (kind == nullptr) return false;
  if (clamps || matrices.front().bias.present())
    return kind->takes_any_stack && fits_one_launch(matrices);
  return fits_one_launch(matrices) || matrices.size() == layers.size();
}

Tensor project_groups(const Tensor& x, std::span<const LinearWeights> layers, const Tensor& bounds,
                      bool clamps) {
  return project_matrices(x, matrices_of(layers, bounds.view()),
                          {.gated = layers.size() == 2, .clamps = clamps});
}

bool can_project_chosen(const Tensor& x, std::span<const LinearWeights> layers,
                        const Tensor& norm_weight) {
  const std::vector<Matrix> matrices = matrices_of(layers);
  return fits_one_launch(matrices) && layers.front().weight.size(2) % pack_size == 0 &&
         suits_vectors(as_rows(x), {as_f32_vector(norm_weight)}, matrices.front());
}

Tensor project_chosen(const Tensor& x, std::span<const LinearWeights> layers, const Tensor& choices,
                      const ProjectOptions& options) {
  const View y = View::allocate(
      x.device(), {choices.element_count(), layers.front().weight.size(1)}, x.dtype());
  const View rows = as_rows(x);
  const Matrix matrix = matrices_of(layers).front();
  const auto multiply = suits_chosen_fp4(rows, matrix, y) ? multiply_chosen_fp4 : multiply_chosen;
  multiply(rows, norm_of(options), matrix, as_flat(choices), y,
           {.is_gated = options.gated, .scale = options.scale, .clamps = options.clamps});
  return Tensor(y);
}

}  // namespace ingot
