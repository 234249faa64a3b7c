#include "kernels/norm.h"

#include "ingot/autograd.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Rows to a partial sum of the parameters' gradients. Fewer fill the device better, and leave more
// partial sums to add.
constexpr int64_t max_chunk_rows = 128;

/// What the backward pass needs of the forward pass.
struct Saved {
  bool centered;
  View x;
  View weight;
  View statistics;
};

View input_gradient(const Saved& saved, const View& dy) {
  const View dx = View::allocate(dy.device, dy.shape, dy.dtype);
  launch_rows(dy, kernels::norm_backward, [&](RowTeams teams, Range rows) {
    return kernels::NormBackward{.rows = teams,
                                 .centered = saved.centered,
                                 .x = saved.x.slice(0, rows),
                                 .weight = saved.weight,
                                 .statistics = saved.statistics.slice(0, rows),
                                 .dy = dy.slice(0, rows),
                                 .dx = dx.slice(0, rows)};
  });
  return dx;
}

/// `[2, width]`: the weight's gradient, and the bias's.
View parameter_gradients(const Saved& saved, const View& dy) {
  const Device& device = dy.device;
  const int64_t row_count = dy.shape[0];
  const int64_t width = dy.shape[1];
  const int64_t chunk_rows = std::min(rows_per_binding(device, width), max_chunk_rows);
  const View partials =
      View::allocate(device, {divide_up(row_count, chunk_rows), 2, width}, DType::f32);
  launch_in_parts(device, {partials.shape[0]}, [&](const Part& chunks) {
    const Range rows = elements_of(chunks[0], chunk_rows, row_count);
    return plan(device, kernels::norm_parameter_gradients,
                {.row_count = u32(rows.size()),
                 .width = u32(width),
                 .chunk_rows = u32(chunk_rows),
                 .x = saved.x.slice(0, rows),
                 .statistics = saved.statistics.slice(0, rows),
                 .dy = dy.slice(0, rows),
                 .partials = partials.slice(0, chunks[0])},
                chunks[0].size() * divide_up(width, group_columns));
  });
  return sum(Tensor(partials), 0).view();
}

Tensor normalise(const char* op, bool centered, const Tensor& x, const Tensor& weight,
                 const Tensor& bias, float epsilon) {
  require_floating(op, x);
  require_rank_at_least(op, x, 1);
  if (!weight.defined()) fail("{}: needs a weight", op);
  require_vector(op, "weight", weight, x, x.size(-1));
  require_vector(op, "bias", bias, x, x.size(-1));

  Saved saved{centered, as_rows(x), as_f32_vector(weight)};
  saved.statistics = View::allocate(x.device(), {saved.x.shape[0], 2}, DType::f32);
  const View shift = as_f32_vector(bias);
  const View y = View::allocate(x.device(), saved.x.shape, x.dtype());
  launch_rows(y, kernels::norm_forward, [&](RowTeams teams, Range rows) {
    return kernels::NormForward{.rows = teams,
                                .centered = centered,
                                .has_bias = shift.present(),
                                .epsilon = epsilon,
                                .x = saved.x.slice(0, rows),
                                .weight = saved.weight,
                                .bias = shift,
                                .y = y.slice(0, rows),
                                .statistics = saved.statistics.slice(0, rows)};
  });

  Tensor output(y.reshape(x.shape()));
  record(output, {x, weight, bias}, [saved, weight, bias](const Tensor& output_gradient) {
    const View dy = as_rows(output_gradient);
    Gradients gradients(3);
    gradients[0] = Tensor(input_gradient(saved, dy).reshape(output_gradient.shape()));
    if (weight.requires_grad() || (bias.defined() && bias.requires_grad())) {
      const View both = parameter_gradients(saved, dy);
      gradients[1] = cast(Tensor(both.select(0, 0)), weight.dtype());
      if (bias.defined()) gradients[2] = cast(Tensor(both.select(0, 1)), bias.dtype());
    }
    return gradients;
  });
  return output;
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  return normalise("layer_norm", true, x, weight, bias, epsilon);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon) {
  return normalise("rms_norm", false, x, weight, {}, epsilon);
}

}  // namespace ingot
