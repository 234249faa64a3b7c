// The output projection and the loss together, a chunk of rows at a time. Each chunk's logits
// become their own gradient and go straight back through the projection, so the backward pass only
// scales.
#include "core/error.h"
#include "ingot/autograd.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/loss/loss.h"
#include "ops/matmul/multiply.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/backward.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

constexpr const char* op = "linear_cross_entropy";

// Tensor cores are several times slower on a vocabulary such as 50,257 than on a multiple of this.
constexpr int64_t vocabulary_multiple = 64;
// Lifts a typical probability clear of f16's subnormal numbers.
constexpr float f16_gradient_scale = 256;

/// The weight in the type of the activations. Rows of padding are zero, and so are their logits,
/// which are never scored and then serve as gradients.
View padded_weight(const Tensor& weight, DType dtype) {
  const int64_t count = weight.size(0);
  if (is_quantized(weight.dtype()) || widens_operands(weight.device(), dtype))
    return as_rows(weight);
  if (size_of(dtype) != 2) return as_rows(cast(weight.detach(), dtype));
  const int64_t padded_count = divide_up(count, vocabulary_multiple) * vocabulary_multiple;
  if (padded_count == count) return as_rows(cast(weight.detach(), dtype));
  const Tensor padded = Tensor::empty(weight.device(), {padded_count, weight.size(1)}, dtype);
  copy_into(slice(padded, 0, 0, count), weight);
  copy_into(slice(padded, 0, count, padded_count), zeros(weight.device(), {}, dtype));
  return padded.view();
}

/// Equal chunks, of whole tiles where there is room.
int64_t chunk_rows(const View& weight, DType dtype, int64_t row_count, size_t chunk_bytes) {
  const size_t allowed_bytes = std::min(chunk_bytes, weight.device.info().max_buffer_bytes);
  const size_t row_bytes = std::max<size_t>(weight.shape[0], 1) * size_of(dtype);
  const auto most =
      static_cast<int64_t>(std::bit_floor(std::max<size_t>(allowed_bytes / row_bytes, 1)));
  return std::min(most, std::max<int64_t>(row_count, 1));
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const CrossEntropyOptions& options, size_t chunk_bytes) {
  require_targets(op, x, targets);
  const bool quantized = is_quantized(weight.dtype());
  if (!quantized) require_floating(op, weight);
  require_same_device(op, x, {weight});
  if (weight.rank() != 2 || weight.size(1) != x.size(-1)) {
    fail("{}: inner dimensions differ: {} and {}", op, to_string(x.shape()),
         to_string(weight.shape()));
  }
  const bool for_x = needs_gradient(x);
  const bool for_weight = needs_gradient(weight);
  if (options.reduction == LossReduction::none && (for_x || for_weight)) {
    fail("{}: a loss for each row has no gradient here; take the sum or the mean", op);
  }

  const Device& device = x.device();
  const View inputs = as_rows(x);
  const View ids = as_flat(targets);
  const View matrix = padded_weight(weight, x.dtype());
  const int64_t row_count = inputs.shape[0];
  const int64_t step = chunk_rows(matrix, x.dtype(), row_count, chunk_bytes);
  const float scale = x.dtype() == DType::f16 ? f16_gradient_scale : 1;

  const View scores = View::allocate(device, {row_count, 4}, DType::f32);
  const View room = View::allocate(device, {step, matrix.shape[0]}, x.dtype());
  const View dx = for_x ? View::allocate(device, inputs.shape, x.dtype()) : View{};
  const View dweight = for_weight ? View::allocate(device, matrix.shape, DType::f32) : View{};
  for (int64_t first = 0; first == 0 || first < row_count; first += step) {
    const Range range{first, std::min(first + step, row_count)};
    const View chunk = one_batch(inputs.slice(0, range));
    const View logits = one_batch(room.slice(0, {0, range.size()}));
    if (quantized) {
      multiply_quantized(chunk.select(0, 0), matrix, logits.select(0, 0));
    } else {
      multiply({.a = chunk, .b = one_batch(matrix), .c = logits});
    }

    const Tensor scored(logits.slice(2, {0, weight.size(0)}));
    const Tensor chunk_ids(ids.slice(0, range));
    const Tensor chunk_scores(scores.slice(0, range));
    if (for_x || for_weight) {
      rows::cross_entropy_fused(scored, chunk_ids, chunk_scores, scale, options);
    } else {
      rows::cross_entropy(scored, chunk_ids, chunk_scores, options);
    }
    if (for_x && quantized) {
      copy_into(Tensor(dx.slice(0, range)),
                multiply_quantized_backward(logits.select(0, 0), matrix));
    } else if (for_x) {
      multiply({.a = logits,
                .b = one_batch(matrix).transpose(1, 2),
                .c = one_batch(dx.slice(0, range))});
    }
    if (for_weight) {
      multiply({.a = logits.transpose(1, 2),
                .b = chunk.transpose(1, 2),
                .c = one_batch(dweight),
                .accumulates = first > 0});
    }
  }

  const ReducedLoss reduced(Tensor(scores), options.reduction, targets.shape());
  Tensor loss = reduced.value();
  record(loss, {x, weight}, [=, shape = x.shape()](const Tensor& dy) {
    const Tensor factor = reduced.row_gradients(dy) / scale;
    Gradients gradients(2);
    if (for_x) gradients[0] = scaled_by(Tensor(dx.reshape(shape)), factor);
    if (for_weight) {
      const auto sums_of = [&](Range rows) {
        return scaled_by(Tensor(dweight.slice(0, rows)), factor);
      };
      gradients[1] = weight.dtype() == DType::f32
                         ? sums_of({0, weight.size(0)})
                         : gradient_by_bands(weight, weight.view(), sums_of);
    }
    return gradients;
  });
  return loss;
}

}  // namespace ingot
