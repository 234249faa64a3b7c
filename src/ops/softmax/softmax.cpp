#include "kernels/softmax.h"

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/rows.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/checks.h"
#include "ops/shared/row_strategy.h"
#include "ops/softmax/softmax.h"

namespace ingot {
namespace {

/// The mask as `[outer, middle, inner, width]`, where the first three count the rows of `x`.
View spread_mask(const char* op, const Tensor& x, const Tensor& mask) {
  require_same_device(op, x, {mask});
  if ((mask.dtype() != x.dtype() && mask.dtype() != DType::u8) ||
      broadcast_shapes(op, x.shape(), mask.shape()) != x.shape()) {
    fail("{}: the mask must be u8 or {}, and broadcast to {}; got {} {}", op, to_string(x.dtype()),
         to_string(x.shape()), to_string(mask.dtype()), to_string(mask.shape()));
  }
  const View spread = mask.view().broadcast(x.shape());
  // Each dimension joins the next where its rows continue that one's.
  Shape shape{1};
  for (int i = x.rank() - 2, inner = -1; i >= 0; --i) {
    if (x.size(i) == 1) continue;
    const bool joins = inner < 0 || spread.strides[i] == spread.strides[inner] * x.size(inner);
    if (!joins) shape.insert(shape.begin(), 1);
    shape.front() *= x.size(i);
    inner = i;
  }
  if (shape.size() > 3) {
    fail("{}: a mask of {} alternates too often between repeating and not over {}", op,
         to_string(mask.shape()), to_string(x.shape()));
  }
  shape.insert(shape.begin(), 3 - shape.size(), 1);
  shape.push_back(x.size(-1));
  return spread.reshape(shape);
}

/// A box of the mask that holds these rows.
View mask_of_rows(View mask, Range rows) {
  for (int axis = 0; mask.present() && axis < 3; ++axis) {
    const int64_t step = element_count({mask.shape.begin() + axis + 1, mask.shape.end() - 1});
    const Range range{rows.begin / step, (rows.end - 1) / step + 1};
    mask = mask.slice(axis, range);
    if (range.size() > 1) break;
    rows = {rows.begin - range.begin * step, rows.end - range.begin * step};
  }
  return mask;
}

kernels::Masking masking_of(const View& mask) {
  if (!mask.present()) return {};
  const MaskKind kind = mask.dtype == DType::u8 ? MaskKind::boolean : MaskKind::additive;
  return {.kind = static_cast<uint32_t>(kind),
          .middle_count = u32(mask.shape[1]),
          .inner_count = u32(mask.shape[2]),
          .outer_stride = u32(mask.strides[0]),
          .middle_stride = u32(mask.strides[1]),
          .inner_stride = u32(mask.strides[2]),
          .column_stride = u32(mask.strides[3])};
}

const char* name_of(bool logarithmic) { return logarithmic ? "log_softmax" : "softmax"; }

void forward(bool logarithmic, const Tensor& input, const Tensor& output,
             const SoftmaxOptions& options) {
  const char* op = name_of(logarithmic);
  const View x = require_rows(op, "x", input, input);
  const View y = require_rows(op, "y", output, input);
  if (!(options.scale > 0)) fail("{}: the scale must be above 0, got {}", op, options.scale);
  if (options.query_count < 0) fail("{}: the query count is {}", op, options.query_count);
  if (x.element_count() == 0) return;

  const View mask = options.mask.defined() ? spread_mask(op, input, options.mask) : View{};
  kernels::Masking masking = masking_of(mask);
  masking.scale = options.scale;
  if (options.causal) {
    const int64_t natural = input.rank() > 1 ? input.size(-2) : 1;
    masking.query_count = u32(options.query_count > 0 ? options.query_count : natural);
  }
  const RowPlan how =
      plan_rows({x, y}, {.needs_elements = mask.present(), .ends_anywhere = options.causal});
  launch_rows(x, how, kernels::softmax, [&](RowTeams teams, Range rows, const View& partials) {
    const View box = mask_of_rows(mask, rows);
    masking.first_row = u32(rows.begin);
    masking.first_index = u32(box.offset - mask.offset);
    return kernels::Softmax{.rows = teams,
                            .logarithmic = logarithmic,
                            .x_stride = u32(x.strides[0]),
                            .y_stride = u32(y.strides[0]),
                            .masking = masking,
                            .x = x.slice(0, rows),
                            .addends = box.dtype != DType::u8 ? box : View{},
                            .flags = box.dtype == DType::u8 ? box : View{},
                            .y = y.slice(0, rows),
                            .partials = partials};
  });
}

void backward(bool logarithmic, const Tensor& output, const Tensor& upstream,
              const Tensor& gradient, float scale) {
  const char* op = name_of(logarithmic);
  const View y = require_rows(op, "y", output, output);
  const View dy = require_rows(op, "dy", upstream, output);
  const View dx = require_rows(op, "dx", gradient, output);
  launch_rows(y, plan_rows({y, dy, dx}), kernels::softmax_backward,
              [&](RowTeams teams, Range rows, const View& partials) {
                return kernels::SoftmaxBackward{.rows = teams,
                                                .logarithmic = logarithmic,
                                                .scale = scale,
                                                .y_stride = u32(y.strides[0]),
                                                .dy_stride = u32(dy.strides[0]),
                                                .dx_stride = u32(dx.strides[0]),
                                                .y = y.slice(0, rows),
                                                .dy = dy.slice(0, rows),
                                                .dx = dx.slice(0, rows),
                                                .partials = partials};
              });
}

Tensor normalise(bool logarithmic, const Tensor& x, SoftmaxOptions options) {
  require_rank_at_least(name_of(logarithmic), x, 1);
  require_floating(name_of(logarithmic), x);
  if (options.mask.defined() && is_floating(options.mask.dtype())) {
    options.mask = cast(options.mask, x.dtype());
  }
  const Tensor input = with_even_rows(x);
  Tensor y = empty_like(input);
  forward(logarithmic, input, y, options);
  // The output alone determines the gradient, so the input need not stay alive.
  record(y, {x, options.mask},
         [=, y = y.detach(), mask = options.mask, scale = options.scale](const Tensor& dy) {
           const Tensor dx = empty_like(y);
           backward(logarithmic, y, with_even_rows(dy), dx, scale);
           const bool mask_learns = mask.defined() && mask.requires_grad();
           return Gradients{
               dx, mask_learns ? sum_to(dx / scale, mask.shape(), mask.dtype()) : Tensor()};
         });
  return y;
}

}  // namespace

void rows::softmax(const Tensor& x, const Tensor& y, const SoftmaxOptions& options) {
  forward(false, x, y, options);
}

void rows::log_softmax(const Tensor& x, const Tensor& y, const SoftmaxOptions& options) {
  forward(true, x, y, options);
}

void rows::softmax_backward(const Tensor& y, const Tensor& dy, const Tensor& dx, float scale) {
  backward(false, y, dy, dx, scale);
}

void rows::log_softmax_backward(const Tensor& y, const Tensor& dy, const Tensor& dx, float scale) {
  backward(true, y, dy, dx, scale);
}

Tensor softmax(const Tensor& x, const SoftmaxOptions& options) {
  return normalise(false, x, options);
}
Tensor log_softmax(const Tensor& x, const SoftmaxOptions& options) {
  return normalise(true, x, options);
}

}  // namespace ingot
