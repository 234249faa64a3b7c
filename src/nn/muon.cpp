#include "ingot/muon.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "ingot/ops.h"
#include "ops/optimize/optimize.h"
#include "ops/pointwise/pointwise.h"
#include "ops/reduce/reduce.h"

namespace ingot {
namespace {

// Keller Jordan's quintic, which lifts small singular values fast rather than converging exactly.
constexpr float linear_term = 3.4445F;
constexpr float cubic_term = -4.7750F;
constexpr float quintic_term = 2.0315F;

// The typical root mean square of AdamW's update (Liu et al., 2025, as torch.optim.Muon has it).
constexpr float adamw_update_size = 0.2F;

// These keep a zero gradient from being divided by zero.
constexpr float norm_epsilon = 1e-20F;
constexpr float square_epsilon = 1e-30F;

std::vector<Tensor> joined(std::vector<Tensor> matrices, const std::vector<Tensor>& others) {
  for (const Tensor& matrix : matrices) {
    if (matrix.rank() != 2 && matrix.rank() != 3)
      fail("Muon needs matrices, and got {}", to_string(matrix.shape()));
  }
  matrices.insert(matrices.end(), others.begin(), others.end());
  return matrices;
}

/// For a matrix whose singular values are at most 1. The Gram matrix is of the shorter side.
Tensor orthogonalize(Tensor x, int iterations) {
  const bool is_tall = x.size(-2) > x.size(-1);
  for (int iteration = 0; iteration < iterations; ++iteration) {
    const Tensor gram = is_tall ? matmul(transpose(x), x) : matmul(x, transpose(x));
    const Tensor polynomial = cubic_term * gram + quintic_term * matmul(gram, gram);
    x = linear_term * x + (is_tall ? matmul(x, polynomial) : matmul(polynomial, x));
  }
  return x;
}

}  // namespace

Muon::Muon(const std::vector<Tensor>& matrices, const std::vector<Tensor>& others,
           const MuonOptions& options)
    : Optimizer(joined(matrices, others), {.learning_rate = options.adamw.learning_rate,
                                           .max_gradient_norm = options.adamw.max_gradient_norm,
                                           .loss_scaling = options.adamw.loss_scaling,
                                           .beta1 = options.adamw.beta1,
                                           .beta2 = options.adamw.beta2,
                                           .state = options.adamw.state}),
      options_(options),
      matrix_count_(matrices.size()) {
  if (!(options.momentum > 0 && options.momentum < 1)) {
    fail("Muon's momentum must be above 0 and below 1, got {}", options.momentum);
  }
  for (size_t i = 0; i < parameters().size(); ++i) {
    add_moment(i, "mean", i >= matrix_count_);
    if (i >= matrix_count_) add_moment(i, "variance", true);
  }
  std::array<float, optimize::control_size> unscaled{};
  unscaled[optimize::loss_scale] = 1;
  measurements_ = Tensor::from_floats(control().device(), {optimize::control_size}, unscaled);
}

void Muon::update(const std::vector<Tensor>& gradients) {
  for (size_t i = 0; i < matrix_count_; ++i) {
    if (gradients[i].defined()) update_matrix(i, cast(gradients[i], DType::f32));
  }
  update_by_adamw(gradients, matrix_count_, options_.adamw);
}

// Both writes go through SGD's kernel, which changes nothing in a step that is skipped, whatever
// NaNs the ops between them make. It multiplies what it is given by the clipping factor.
void Muon::update_matrix(size_t parameter, const Tensor& gradient) const {
  const Tensor& weights = parameters()[parameter];
  const Tensor velocities = moment(parameter, "mean");
  const Tensor unused_weights = zeros(weights.device(), weights.shape());
  optimize::sgd_update(control(), unused_weights, gradient, velocities,
                       {.momentum = options_.momentum}, rounding_of(parameter));

  const Tensor factor = control_entry(control(), optimize::gradient_factor);
  const Tensor ahead = gradient * factor + options_.momentum * cast(velocities, DType::f32);
  const Tensor direction =
      orthogonalize(cast(normalize(ahead), options_.dtype), options_.iterations);
  const auto longer_side = static_cast<float>(std::max(weights.size(-2), weights.size(-1)));
  const Tensor divisor = factor / (adamw_update_size * std::sqrt(longer_side));
  optimize::sgd_update(control(), weights, direction / divisor, {},
                       {.weight_decay = options_.adamw.weight_decay}, rounding_of(parameter));
}

/// Divides by the Frobenius norm, which bounds the singular values.
Tensor Muon::normalize(const Tensor& matrix) const {
  if (matrix.rank() == 3) {
    const Tensor squares = sum_to(matrix * matrix, {matrix.size(0), 1, 1}, DType::f32);
    return matrix * pointwise(Function::inverse_root, squares + square_epsilon);
  }
  optimize::prepare_step(measurements_, {matrix}, {});
  return matrix / (control_entry(measurements_, optimize::gradient_norm) + norm_epsilon);
}

}  // namespace ingot
