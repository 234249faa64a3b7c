#pragma once

#include "ingot/ops.h"

// The row kernels without the tape, writing into tensors that the caller provides. With
// `Tensor::borrow` they work on anyone's memory, and then neither copy, nor allocate on the device,
// nor wait for it. ingot/c/rows.h is the same in C.
//
// A row is a tensor's last dimension, and must be contiguous. Rows may lie any distance apart, as
// long as it is always the same. Matrices of one call have one shape and one type: f32, bf16 or
// f16. An output may be the very same memory as an input, but may not overlap one in any other way.

namespace ingot::rows {

void softmax(const Tensor& x, const Tensor& y, const SoftmaxOptions& options = {});
void log_softmax(const Tensor& x, const Tensor& y, const SoftmaxOptions& options = {});

/// From the forward pass's output and scale. What was masked gets a gradient of 0.
void softmax_backward(const Tensor& y, const Tensor& dy, const Tensor& dx, float scale = 1);
void log_softmax_backward(const Tensor& y, const Tensor& dy, const Tensor& dx, float scale = 1);

/// The columns of `scores`, which is contiguous f32 with four for each row of logits.
enum Score : uint8_t { loss, correct, counted, log_denominator };

/// `targets` is contiguous i32, one for each row. The options' reduction is not used.
void cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& scores,
                   const CrossEntropyOptions& options = {});

/// The same, while it overwrites the logits with the gradient of `scale` times each loss.
void cross_entropy_fused(const Tensor& logits, const Tensor& targets, const Tensor& scores,
                         float scale, const CrossEntropyOptions& options = {});

/// `loss_gradients` is contiguous f32, with one element for each row or one for all.
void cross_entropy_backward(const Tensor& logits, const Tensor& targets, const Tensor& scores,
                            const Tensor& loss_gradients, const Tensor& gradients,
                            const CrossEntropyOptions& options = {});

/// Writes four f32: the sums of the first three scores, and the mean loss, or 0 if none is counted.
void total_scores(const Tensor& scores, const Tensor& totals);

/// The weight and bias are contiguous f32. If they are shorter than a row, each run of that length
/// is a head, and is normalised on its own.
struct Norm {
  Tensor x;
  Tensor residual = {};  ///< If present, `sum` gets x plus this, and that is what is normalised.
  Tensor weight;
  Tensor bias = {};
  float epsilon = 1e-5F;

  Tensor y;
  Tensor sum = {};
  Tensor statistics =
      {};  ///< For the backward pass: contiguous f32, two for each head of each row.
};

void layer_norm(const Norm& norm);
void rms_norm(const Norm& norm);

struct NormGradient {
  Tensor x;  ///< What was normalised: the sum, if there was a residual.
  Tensor weight;
  Tensor statistics;
  Tensor dy;
  Tensor dsum = {};  ///< If present, it is added to `dx`.

  Tensor dx;
  Tensor dweight = {};  ///< Like the weight. Either gradient may be left out.
  Tensor dbias = {};
  Tensor workspace = {};  ///< For those two: contiguous f32, of at least `norm_workspace_size`.
};

void layer_norm_backward(const NormGradient& gradient);
void rms_norm_backward(const NormGradient& gradient);

/// In floats, for any number of rows.
int64_t norm_workspace_size(const Device& device, int64_t weight_size);

}  // namespace ingot::rows
