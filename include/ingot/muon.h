#pragma once

#include <vector>

#include "ingot/optimizer.h"

namespace ingot {

struct MuonOptions {
  /// For the other parameters. Its learning rate, weight decay, clipping and loss scaling hold for
  /// the matrices too.
  AdamWOptions adamw;
  float momentum = 0.95F;
  int iterations = 5;        ///< Of Newton-Schulz.
  DType dtype = DType::f32;  ///< What those compute in.
};

/// Moves each matrix along its Nesterov momentum, orthogonalised so that all its singular values
/// are near 1, and gives the other parameters to AdamW. The update is scaled to the size of
/// AdamW's, as torch.optim.Muon does with "match_rms_adamw", so that one learning rate serves both.
class Muon final : public Optimizer {
 public:
  /// `matrices` are those of hidden layers, and stacks of such. Embeddings, the output projection,
  /// biases and norms belong in `others`.
  Muon(const std::vector<Tensor>& matrices, const std::vector<Tensor>& others,
       const MuonOptions& options = {});

 private:
  void update(const std::vector<Tensor>& gradients) override;
  void update_matrix(size_t parameter, const Tensor& gradient) const;
  Tensor normalize(const Tensor& matrix) const;

  MuonOptions options_;
  size_t matrix_count_;
  Tensor measurements_;
};

}  // namespace ingot
