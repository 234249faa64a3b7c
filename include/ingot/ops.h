#pragma once

#include <cstdint>
#include <vector>

#include "ingot/random.h"
#include "ingot/tensor.h"

// Every op checks its arguments, queues its work and records its gradient. Results have the type of
// the first argument unless stated. Weights may be f32 while activations are 16-bit: they are then
// cast as needed, and their gradients are f32.

namespace ingot {

// ---- Making and copying ----

Tensor full(const Device& device, Shape shape, float value, DType dtype = DType::f32);
Tensor zeros(const Device& device, Shape shape, DType dtype = DType::f32);

/// Between floating-point types, rounding to nearest. Returns `x` itself if it has that type.
Tensor cast(const Tensor& x, DType dtype);
/// Returns `x` itself if it is contiguous.
Tensor contiguous(const Tensor& x);
Tensor concatenate(const std::vector<Tensor>& parts, int dimension);

/// Overwrites `destination`, which may be a view, casting and broadcasting. Records no gradient.
void copy_into(const Tensor& destination, const Tensor& source);

// ---- Views: these share their argument's memory ----

/// One size may be -1. Copies only if no view has that shape.
Tensor reshape(const Tensor& x, Shape shape);
Tensor transpose(const Tensor& x, int first = -2, int second = -1);
Tensor slice(const Tensor& x, int dimension, int64_t begin, int64_t end);
Tensor broadcast_to(const Tensor& x, const Shape& shape);

// ---- Arithmetic, with NumPy's broadcasting. Operands of different types give f32. ----

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, float b);
Tensor operator-(const Tensor& a, float b);
Tensor operator*(const Tensor& a, float b);
Tensor operator/(const Tensor& a, float b);
Tensor operator*(float a, const Tensor& b);
Tensor operator-(const Tensor& x);

// ---- Reductions: over everything, or over one dimension ----

Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, int dimension, bool keep_dimension = false);
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, int dimension, bool keep_dimension = false);
/// Equal maxima share the gradient evenly.
Tensor max(const Tensor& x);
Tensor max(const Tensor& x, int dimension, bool keep_dimension = false);

// ---- Products ----

/// `[..., m, k]` times `[..., k, n]`, plus a bias of `[n]`. Leading dimensions broadcast.
/// Transposed views cost nothing.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias = {});

/// `x` of `[..., in]` times the transpose of `weight` of `[out, in]`, plus a bias of `[out]`.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Rows of `table`, in its type. An id outside the table gives a row of NaN and no gradient.
Tensor embedding(const Tensor& table, const Tensor& ids);

// ---- Activations ----

Tensor gelu(const Tensor& x);
/// The approximation that GPT-2 was trained with.
Tensor gelu_tanh(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, float negative_slope = 0.01F);
Tensor silu(const Tensor& x);

enum class Activation : uint8_t { gelu, gelu_tanh, relu, leaky_relu, silu };

Tensor activate(Activation activation, const Tensor& x);

/// `activate(activation, linear(x, weight, bias))`, with fewer passes over memory.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation);

/// Zeroes each element with `probability` (in steps of 2^-16) and scales the rest to keep the mean.
/// Returns `x` itself for 0, when the key may be absent.
Tensor dropout(const Tensor& x, float probability, const RandomKey& key);

// ---- Over the last dimension ----

/// If the weight is shorter than a row, each run of its length is a head, and is normalised on its
/// own.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                  float epsilon = 1e-5F);
Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon = 1e-6F);

struct NormalisedSum {
  Tensor sum;
  Tensor normalised;
};

/// `x + residual` and its norm, in one pass. They have one shape and type; the residual may be
/// absent.
NormalisedSum add_layer_norm(const Tensor& x, const Tensor& residual, const Tensor& weight,
                             const Tensor& bias = {}, float epsilon = 1e-5F);
NormalisedSum add_rms_norm(const Tensor& x, const Tensor& residual, const Tensor& weight,
                           float epsilon = 1e-6F);

/// What is masked, whatever it holds, comes out as exactly 0 (-inf for `log_softmax`) and passes no
/// gradient. So does a row that is wholly masked or -inf.
struct SoftmaxOptions {
  float scale = 1;  ///< Multiplies the input. Above 0.
  /// Broadcasts to the input. A u8 mask hides where it is 0; any other is added after scaling.
  Tensor mask = {};
  /// Row r is query r mod the query count, and sees key j when j <= query + (width - query count).
  bool causal = false;
  int64_t query_count = 0;  ///< 0 means the size of the dimension before the last.
};

Tensor softmax(const Tensor& x, const SoftmaxOptions& options = {});
Tensor log_softmax(const Tensor& x, const SoftmaxOptions& options = {});

// ---- Losses. All results are f32. ----

/// The target of a position that is not scored.
constexpr int32_t ignored_target = -100;

enum class LossReduction : uint8_t {
  mean,  ///< Over the targets that are not ignored, or 0 if all are.
  sum,
  none,  ///< A loss for each target.
};

struct CrossEntropyOptions {
  LossReduction reduction = LossReduction::mean;
  int32_t ignore_index = ignored_target;
  float label_smoothing = 0;  ///< The probability that is spread evenly over the vocabulary.
};

/// How well logits predict their targets. Each member has the targets' shape.
struct TokenScores {
  Tensor losses;   ///< 0 where ignored; NaN where the target is outside the vocabulary.
  Tensor correct;  ///< 1 where the target has the first of the largest logits, else 0.
  Tensor counted;  ///< 0 where ignored, else 1.
};

/// The options' reduction is not used.
TokenScores score_tokens(const Tensor& logits, const Tensor& targets,
                         CrossEntropyOptions options = {});

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

/// `cross_entropy(linear(x, weight), targets)`, holding at most `chunk_bytes` of logits at a time,
/// or one row. Smaller chunks add to the weight's gradient more often. With a gradient to record,
/// the reduction must be a sum or a mean.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const CrossEntropyOptions& options = {},
                            size_t chunk_bytes = size_t{512} << 20);

Tensor mean_squared_error(const Tensor& prediction, const Tensor& target);

}  // namespace ingot
