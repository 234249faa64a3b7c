#pragma once

#include <memory>
#include <vector>

#include "ingot/training_step.h"
#include "model/weight_store.h"

namespace ingot {

/// A tensor of a run, with the name that checkpoints of format 1 have for it.
struct SavedTensor {
  Holding holding;
  std::string first_name;
};

/// Takes a model from its gradients to its next weights, wherever those and the moments are held.
class Updater {
 public:
  Updater(const Model& model, const StepOptions& options);

  Optimizer& optimizer() const { return *optimizer_; }

  /// After each batch of a step.
  void finish_backward(bool is_last) const;
  /// Also sums the f32 `results` over the processes.
  void update(const Tensor& results);
  /// After a capture that failed, whose tensors have no memory behind them.
  void forget_gradients() const;

  /// The weights that are trained, and the optimizer's state.
  std::vector<SavedTensor> saved() const;
  /// On the device, of all the parameters and that state.
  size_t memory_bytes() const;

 private:
  /// What the optimizer takes as one parameter.
  struct Piece {
    size_t whole;  ///< Its number in `weights_`.
    Held weights;
    std::vector<Held> moments = {};
  };

  void add_pieces(const NamedTensor& parameter);
  void update_in_turns(const Optimizer::Turns& sums);

  Model model_;
  StepOptions options_;
  WeightStore* store_;
  std::vector<Holding> weights_;
  std::vector<Piece> pieces_;
  std::unique_ptr<Optimizer> optimizer_;
};

/// Where the values of some of the model's parameters are.
std::vector<Holding> holdings_of(const Model& model, const std::vector<NamedTensor>& parameters);

}  // namespace ingot
