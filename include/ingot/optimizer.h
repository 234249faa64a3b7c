#pragma once

#include <cstddef>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

/// Updates f32 parameters from their gradients. All that changes between steps lives on the device,
/// so `step` can be captured in a Graph.
class Optimizer {
 public:
  /// What a kind of optimizer tells this class.
  struct Settings {
    float learning_rate = 0;
    float max_gradient_norm = 0;
    bool loss_scaling = false;
    float beta1 = 0;  ///< For moving averages that need their bias corrected.
    float beta2 = 0;
  };

  virtual ~Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Holds for the steps queued or replayed after it.
  void set_learning_rate(float learning_rate) const;

  /// What to call `backward` on: `loss` times the loss scale, or `loss` itself without scaling.
  Tensor scale_loss(const Tensor& loss) const;

  /// Clips, updates every parameter that has a gradient, and clears the gradients. If any gradient
  /// is not finite, no parameter changes and the loss scale halves.
  void step();

  /// The latest step's global norm, unscaled and before clipping.
  Tensor gradient_norm() const;

  /// Save these tensors' bytes, and write them back, to resume exactly.
  virtual std::vector<NamedTensor> state() const;

 protected:
  Optimizer(std::vector<Tensor> parameters, const Settings& settings);

  /// There is a gradient for each parameter, absent where it has none.
  virtual void update(const std::vector<Tensor>& gradients) = 0;

  const std::vector<Tensor>& parameters() const { return parameters_; }
  const Tensor& control() const { return control_; }
  /// A zeroed f32 tensor for each parameter.
  std::vector<Tensor> make_moments() const;

 private:
  std::vector<Tensor> parameters_;
  Settings settings_;
  Tensor control_;
};

struct AdamWOptions {
  float learning_rate = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0.01F;   ///< On matrices; never on biases or the weights of norms.
  float max_gradient_norm = 0;  ///< 0 turns clipping off.
  bool loss_scaling = false;    ///< For f16, whose small gradients would otherwise round to zero.
};

class AdamW final : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& options = {});

  std::vector<NamedTensor> state() const override;

 private:
  void update(const std::vector<Tensor>& gradients) override;

  AdamWOptions options_;
  std::vector<Tensor> means_;
  std::vector<Tensor> variances_;
};

struct SgdOptions {
  float learning_rate = 1e-2F;
  float momentum = 0;
  float weight_decay = 0;       ///< Added to the gradient of matrices, as an L2 penalty.
  float max_gradient_norm = 0;  ///< 0 turns clipping off.
  bool loss_scaling = false;    ///< For f16, whose small gradients would otherwise round to zero.
};

class Sgd final : public Optimizer {
 public:
  explicit Sgd(std::vector<Tensor> parameters, const SgdOptions& options = {});

  std::vector<NamedTensor> state() const override;

 private:
  void update(const std::vector<Tensor>& gradients) override;

  SgdOptions options_;
  std::vector<Tensor> velocities_;
};

}  // namespace ingot
