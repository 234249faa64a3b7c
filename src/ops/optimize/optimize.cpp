#include "ops/optimize/optimize.h"

#include "kernels/optimize.h"
#include "kernels/optimize_many.h"
#include "ops/optimize/many.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/rows.h"

namespace ingot::optimize {
namespace {

constexpr int64_t norm_chunk_length = kernels::TensorTable::chunk_length;

// Steps without overflow after which the loss scale doubles. Each doubling too many skips a step.
constexpr float scale_growth_interval = 1000;

Tensor sum_of_squares(const Device& device, const std::vector<Tensor>& gradients) {
  const int64_t chunk_length = std::min(norm_chunk_length, rows_per_binding(device, 1));
  int64_t chunk_count = 0;
  for (const Tensor& gradient : gradients) {
    chunk_count += divide_up(gradient.element_count(), chunk_length);
  }
  const View partials = View::allocate(device, {1, chunk_count, 1}, DType::f32);
  Range chunks;
  std::vector<TableEntry> entries;
  for (const Tensor& gradient : gradients) {
    const View flat = as_flat(gradient);
    chunks = {chunks.end, chunks.end + divide_up(flat.shape[0], chunk_length)};
    if (chunk_length == norm_chunk_length && suits_table({&flat, 1})) {
      entries.push_back({{flat, partials.slice(1, chunks)}});
    } else {
      reduce_chunks(Reduction::sum_of_squares, flat.reshape({1, flat.shape[0], 1}), chunk_length,
                    partials.slice(1, chunks));
    }
  }
  launch_tables(kernels::sum_squares_of_many.variants.front(), entries, {});
  return sum(Tensor(partials));
}

float decay_for(const Tensor& weights, float weight_decay) {
  return weights.rank() >= 2 ? weight_decay : 0;
}

int64_t groups_for_quads(Range range) { return divide_up(range.size(), 4 * group_size); }

void update_alone(const Tensor& control, const TableEntry& entry, const AdamWOptions& options) {
  launch_in_parts(control.device(), entry.arrays[0].shape, [&](const Part& part) {
    return plan(control.device(), kernels::adamw_update,
                {.count = u32(part[0].size()),
                 .mean_rate = 1 - options.beta1,
                 .variance_rate = 1 - options.beta2,
                 .epsilon = options.epsilon,
                 .decay = entry.setting,
                 .control = control.view(),
                 .gradients = entry.arrays[0].slice(0, part[0]),
                 .means = entry.arrays[1].slice(0, part[0]),
                 .variances = entry.arrays[2].slice(0, part[0]),
                 .weights = entry.arrays[3].slice(0, part[0])},
                groups_for_quads(part[0]));
  });
}

}  // namespace

Tensor control_entry(const Tensor& control, Control index) {
  return Tensor(control.view().select(0, index));
}

void prepare_step(const Tensor& control, const std::vector<Tensor>& gradients,
                  const Optimizer::Settings& settings) {
  const Device& device = control.device();
  const Tensor squares = sum_of_squares(device, gradients);
  launch_whole(device, plan(device, kernels::prepare_step,
                            {.max_norm = settings.max_gradient_norm,
                             .mean_rate = 1 - settings.beta1,
                             .variance_rate = 1 - settings.beta2,
                             .growth_interval = settings.loss_scaling ? scale_growth_interval : 0,
                             .sum_of_squares = squares.view(),
                             .control = control.view()},
                            1));
}

void adamw_update(const Tensor& control, std::span<const AdamWTensors> parameters,
                  const AdamWOptions& options) {
  std::vector<TableEntry> entries;
  for (const auto& [weights, gradient, means, variances] : parameters) {
    TableEntry entry{{as_flat(gradient), as_flat(means), as_flat(variances), as_flat(weights)},
                     decay_for(weights, options.weight_decay)};
    if (suits_table(entry.arrays)) {
      entries.push_back(std::move(entry));
    } else {
      update_alone(control, entry, options);
    }
  }
  launch_tables(kernels::adamw_update_many.variants.front(), entries,
                {to_argument(1 - options.beta1), to_argument(1 - options.beta2),
                 to_argument(options.epsilon), to_argument(kernels::Input(control.view()))});
}

void sgd_update(const Tensor& control, const Tensor& weights, const Tensor& gradient,
                const Tensor& velocities, const SgdOptions& options) {
  const View gradients = as_flat(gradient);
  launch_in_parts(control.device(), gradients.shape, [&](const Part& part) {
    return plan(control.device(), kernels::sgd_update,
                {.count = u32(part[0].size()),
                 .momentum = options.momentum,
                 .decay = decay_for(weights, options.weight_decay),
                 .control = control.view(),
                 .gradients = gradients.slice(0, part[0]),
                 .velocities = as_f32_vector(velocities).slice(0, part[0]),
                 .weights = as_flat(weights).slice(0, part[0])},
                groups_for_quads(part[0]));
  });
}

}  // namespace ingot::optimize
