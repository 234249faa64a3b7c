#include "ingot/muon.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "ingot/ops.h"
#include "ops/optimize/optimize.h"

namespace ingot {
namespace {

// Keller Jordan's quintic, which lifts small singular values fast rather than converging exactly.
constexpr float linear_term = 3.4445F;
constexpr float cubic_term = -4.7750F;
constexpr float quintic_term = 2.0315F;

// The typical root mean square of AdamW's update (Liu et al., 2025, as torch.optim.Muon has it).
constexpr float adamw_update_size = 0.2F;

// Keeps a zero gradient from being divided by zero.
constexpr float norm_epsilon = 1e-20F;

std::vector<Tensor> joined(std::vector<Tensor> matrices, const std::vector<Tensor>& others) {
  for (const Tensor& matrix : matrices) {
    if (matrix.rank() != 2) fail("Muon needs matrices, and got {}", to_string(matrix.shape()));
  }
  matrices.insert(matrices.end(), others.begin(), others.end());
  return matrices;
}

/// For a matrix whose singular values are at most 1. The Gram matrix is of the shorter side.
Tensor orthogonalize(Tensor x, int iterations) {
  const bool is_tall = x.size(0) > x.size(1);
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
                                           .beta2 = options.adamw.beta2}),
      options_(options),
      matrix_count_(matrices.size()),
      means_(make_moments()) {
  if (!(options.momentum > 0 && options.momentum < 1)) {
    fail("Muon's momentum must be above 0 and below 1, got {}", options.momentum);
  }
  for (const Tensor& other : others) variances_.push_back(zeros(other.device(), other.shape()));
  std::array<float, optimize::control_size> unscaled{};
  unscaled[optimize::loss_scale] = 1;
  measurements_ = Tensor::from_floats(control().device(), {optimize::control_size}, unscaled);
}

void Muon::update(const std::vector<Tensor>& gradients) {
  std::vector<optimize::AdamWTensors> others;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    if (i < matrix_count_) {
      update_matrix(parameters()[i], gradients[i], means_[i]);
    } else {
      others.push_back({parameters()[i], gradients[i], means_[i], variances_[i - matrix_count_]});
    }
  }
  optimize::adamw_update(control(), others, options_.adamw);
}

// Both writes go through SGD's kernel, which changes nothing in a step that is skipped, whatever
// NaNs the ops between them make. It multiplies what it is given by the clipping factor.
void Muon::update_matrix(const Tensor& weights, const Tensor& gradient,
                         const Tensor& velocities) const {
  const Tensor unused_weights = zeros(weights.device(), weights.shape());
  optimize::sgd_update(control(), unused_weights, gradient, velocities,
                       {.momentum = options_.momentum});

  const Tensor factor = control_entry(control(), optimize::gradient_factor);
  const Tensor ahead = gradient * factor + options_.momentum * velocities;
  const Tensor direction =
      orthogonalize(cast(normalize(ahead), options_.dtype), options_.iterations);
  const auto longer_side = static_cast<float>(std::max(weights.size(0), weights.size(1)));
  const Tensor divisor = factor / (adamw_update_size * std::sqrt(longer_side));
  optimize::sgd_update(control(), weights, direction / divisor, {},
                       {.weight_decay = options_.adamw.weight_decay});
}

/// Divides by the Frobenius norm, which bounds the singular values.
Tensor Muon::normalize(const Tensor& matrix) const {
  optimize::prepare_step(measurements_, {matrix}, {});
  return matrix / (control_entry(measurements_, optimize::gradient_norm) + norm_epsilon);
}

std::vector<NamedTensor> Muon::state() const {
  std::vector<NamedTensor> state = Optimizer::state();
  for (size_t index = 0; index < means_.size(); ++index) {
    state.push_back({fmt::format("mean.{}", index), means_[index]});
    if (index < matrix_count_) continue;
    state.push_back({fmt::format("variance.{}", index), variances_[index - matrix_count_]});
  }
  return state;
}

}  // namespace ingot
