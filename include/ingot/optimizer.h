#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ingot/random.h"

namespace ingot {

/// How the moments of matrices are stored. Only AdamW's have a form of 8 bits, so with `q8` other
/// momenta are bf16.
enum class MomentType : uint8_t { f32, bf16, q8 };

struct StateOptions {
  MomentType moments = MomentType::f32;
  uint64_t seed = 0;          ///< What has fewer bits than f32 is rounded up or down at random.
  bool is_elsewhere = false;  ///< For the library's own use: the moments come without memory.
};

struct AdamWOptions;

/// Updates f32 or bf16 parameters from their gradients. All that changes between steps lives on the
/// device, so `step` can be captured in a Graph.
class Optimizer {
 public:
  /// What a kind of optimizer tells this class.
  struct Settings {
    float learning_rate = 0;
    float max_gradient_norm = 0;
    bool loss_scaling = false;
    float beta1 = 0;  ///< For moving averages that need their bias corrected.
    float beta2 = 0;
    StateOptions state = {};
  };

  /// For the library's own use, where not all of a model is on this device.
  struct Turns {
    std::function<void(const Tensor& sum_of_squares)> total;  ///< Of the gradients, in place.
    /// If this is set, the parameters are updated one at a time.
    std::function<void(size_t parameter)> before;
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
  void step() { step_in_turns({}); }
  void step_in_turns(const Turns& turns);

  /// The latest step's global norm, unscaled and before clipping.
  Tensor gradient_norm() const;

  /// Save these tensors' bytes, and write them back, to resume exactly.
  virtual std::vector<NamedTensor> state() const;
  /// Those of them that belong to one parameter, each named by its kind.
  const std::vector<NamedTensor>& moments_of(size_t parameter) const { return moments_[parameter]; }

 protected:
  Optimizer(std::vector<Tensor> parameters, const Settings& settings);

  /// There is a gradient for each parameter, absent where it has none.
  virtual void update(const std::vector<Tensor>& gradients) = 0;

  const std::vector<Tensor>& parameters() const { return parameters_; }
  const Tensor& control() const { return control_; }
  /// A zeroed f32 tensor for each parameter.
  std::vector<Tensor> make_moments() const;

  /// Gives a parameter a moment of zeros, in the type of the settings, which `state` then includes.
  void add_moment(size_t parameter, std::string_view kind, bool may_be_coded = false);
  /// Absent if it has none of that kind.
  Tensor moment(size_t parameter, std::string_view kind) const;
  /// During `update`, if anything has to be rounded.
  RandomKey rounding_of(size_t parameter) const;
  /// For the parameters from `first` on, which have a "mean" and a "variance".
  void update_by_adamw(const std::vector<Tensor>& gradients, size_t first,
                       const AdamWOptions& options) const;

 private:
  void add_zeros(size_t parameter, std::string_view kind, Shape shape, DType dtype);

  std::vector<Tensor> parameters_;
  Settings settings_;
  Tensor control_;
  std::vector<std::vector<NamedTensor>> moments_;
  std::vector<NamedTensor> numbered_moments_;
  std::optional<Random> rounding_;
  RandomKey key_;
};

struct AdamWOptions {
  float learning_rate = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0.01F;   ///< On matrices; never on biases or the weights of norms.
  float max_gradient_norm = 0;  ///< 0 turns clipping off.
  bool loss_scaling = false;    ///< For f16, whose small gradients would otherwise round to zero.
  StateOptions state = {};
};

class AdamW final : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& options = {});

 private:
  void update(const std::vector<Tensor>& gradients) override;

  AdamWOptions options_;
};

struct SgdOptions {
  float learning_rate = 1e-2F;
  float momentum = 0;
  float weight_decay = 0;       ///< Added to the gradient of matrices, as an L2 penalty.
  float max_gradient_norm = 0;  ///< 0 turns clipping off.
  bool loss_scaling = false;    ///< For f16, whose small gradients would otherwise round to zero.
  StateOptions state = {};
};

class Sgd final : public Optimizer {
 public:
  explicit Sgd(std::vector<Tensor> parameters, const SgdOptions& options = {});

 private:
  void update(const std::vector<Tensor>& gradients) override;

  SgdOptions options_;
};

}  // namespace ingot
