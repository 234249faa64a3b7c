#include "ops/fp8/products.h"

#include <algorithm>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ops/matmul/cublas.h"
#include "ops/shared/aligned_rows.h"
#include "ops/shared/backward.h"

namespace ingot {
namespace {

// A narrower product gains nothing, and such layers set decays and step sizes, which are sensitive.
constexpr int64_t least_width = 128;

Multiplication product_of(const ScaledLines& a, const ScaledLines& b, const View& c) {
  return {.a = one_batch(a.bytes),
          .b = one_batch(b.bytes),
          .c = one_batch(c),
          .a_scale = a.scale,
          .b_scale = b.scale};
}

/// Adds `a b^T` to `sum`, or starts it.
View add_product(View sum, const ScaledLines& a, const ScaledLines& b, const View& bias = {}) {
  const bool accumulates = sum.present();
  if (!accumulates)
    sum = View::allocate(a.scale.device, {a.bytes.shape[0], b.bytes.shape[0]}, DType::bf16);
  Multiplication work = product_of(a, b, sum);
  work.bias = bias;
  work.accumulates = accumulates;
  multiply(work);
  return sum;
}

Tensor weight_gradient(const Tensor& weight, const ScaledLines& upstream, const ScaledLines& x) {
  if (!weight.requires_grad()) return {};
  Tensor gradient = Tensor::empty(weight.device(), weight.shape(), weight.dtype());
  Multiplication work = product_of(upstream, x, gradient.view());
  work.is_long_sum = true;
  multiply(work);
  return gradient;
}

/// Those that share a product. Frozen ones are narrowed again for the backward pass, as keeping
/// their columns would take a byte for each weight that nothing else needs.
class Weights {
 public:
  explicit Weights(std::vector<Tensor> all) : all_(std::move(all)) {}

  bool are_trained() const { return std::ranges::any_of(all_, &Tensor::requires_grad); }

  ScaledLines rows() {
    const Narrowed both =
        narrowed({.rows = true, .columns = std::ranges::any_of(all_, needs_gradient)});
    columns_ = both.columns;
    return both.rows;
  }

  ScaledLines columns() const {
    return columns_.present() ? columns_ : narrowed({.columns = true}).columns;
  }

  Gradients gradients(const ScaledLines& upstream, const ScaledLines& x) const {
    Gradients each;
    for (Range own; const Tensor& weight : all_) {
      own = {own.end, own.end + weight.size(0)};
      each.push_back(weight_gradient(weight, upstream.lines(own), x));
    }
    return each;
  }

 private:
  Narrowed narrowed(WantedLines wanted) const {
    std::vector<View> matrices;
    matrices.reserve(all_.size());
    for (const Tensor& it : all_)
      matrices.push_back(as_rows(it.dtype() == DType::f32 ? it : cast(it.detach(), DType::bf16)));
    return narrow(matrices, wanted);
  }

  std::vector<Tensor> all_;
  ScaledLines columns_;
};

}  // namespace

void require_fp8_training(const Device& device, DType dtype) {
  if (!device.info().supports(DType::fp8) || !has_cublas(device)) {
    fail("{} cannot train in fp8, which needs CUDA with cuBLASLt and compute capability 8.9",
         device.name());
  }
  if (dtype != DType::bf16)
    fail("products in fp8 need a model that computes in bf16, not {}", to_string(dtype));
}

bool suits_fp8_products(const Tensor& weight) {
  return weight.dtype() != DType::fp8 && std::ranges::all_of(weight.shape(), [](int64_t size) {
           return size >= least_width && size % fp8_line_multiple == 0;
         });
}

Narrowed narrow_input(const Tensor& x, bool for_weights) {
  return narrow({as_aligned_rows(x)}, {.rows = true, .columns = for_weights});
}

ProductGradients add_fp8_product(View& sum, const Narrowed& x, const Tensor& weight,
                                 const View& bias) {
  Weights weights({weight});
  sum = add_product(sum, x.rows, weights.rows(), bias);
  return [weights, inputs = x.columns](const View& upstream, View* dx) {
    if (dx == nullptr && !weights.are_trained()) return Tensor();
    const Narrowed dy = narrow({as_aligned_rows(Tensor(upstream))},
                               {.rows = dx != nullptr, .columns = weights.are_trained()});
    if (dx != nullptr) *dx = add_product(*dx, dy.rows, weights.columns());
    return weights.gradients(dy.columns, inputs).front();
  };
}

Tensor swiglu_layers_in_fp8(const Tensor& x, const std::vector<Tensor>& widening,
                            const Tensor& down) {
  Weights first(widening);
  const Narrowed input = narrow_input(x, std::ranges::any_of(widening, needs_gradient));
  const View halves = add_product({}, input.rows, first.rows());
  View sum;
  const ProductGradients through_down = add_fp8_product(
      sum, narrow_swiglu(halves, {}, {.rows = true, .columns = needs_gradient(down)}), down, {});

  Shape shape = x.shape();
  shape.back() = down.size(0);
  Tensor y(sum.reshape(shape));
  std::vector<Tensor> operands = widening;
  operands.insert(operands.end(), {down, x});
  record(y, operands,
         [first, halves, through_down, inputs = input.columns,
          input_shape = x.shape()](const Tensor& dy) {
           View inner;
           const Tensor for_down = through_down(as_rows(dy), &inner);
           const Narrowed wide =
               narrow_swiglu(halves, inner, {.rows = true, .columns = first.are_trained()});
           Gradients gradients = first.gradients(wide.columns, inputs);
           const Tensor dx(add_product({}, wide.rows, first.columns()).reshape(input_shape));
           gradients.insert(gradients.end(), {for_down, dx});
           return gradients;
         });
  return y;
}

}  // namespace ingot
