#include "ops/optimize/optimize.h"

#include "kernels/optimize.h"
#include "kernels/optimize_many.h"
#include "kernels/update.h"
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

View words_of(const RandomKey& key) { return key.words.defined() ? key.words.view() : View{}; }

/// Parts of `count` elements that start at whole blocks.
void launch_in_blocks(
    const Device& device, int64_t count, const RandomKey& key,
    const std::function<Launch(Range blocks, Range, kernels::Rounding)>& plan_part) {
  launch_in_parts(device, {divide_up(count, code_block)}, [&](const Part& part) {
    const Range own = elements_of(part[0], code_block, count);
    return plan_part(part[0], own,
                     {.stream = key.stream, .first_pack = u32(own.begin / pack_size)});
  });
}

void update_alone(const Tensor& control, const AdamWTensors& it, const AdamWOptions& options) {
  const Device& device = control.device();
  const View gradients = as_flat(cast(it.gradient, it.weights.dtype()));
  const kernels::AdamWRates rates{.mean_rate = 1 - options.beta1,
                                  .variance_rate = 1 - options.beta2,
                                  .epsilon = options.epsilon,
                                  .decay = decay_for(it.weights, options.weight_decay)};
  const auto plan_part = [&](Range blocks, Range own, kernels::Rounding rounding) {
    if (!it.scales.defined()) {
      return plan(device, kernels::adamw_update,
                  {.count = u32(own.size()),
                   .rates = rates,
                   .rounding = rounding,
                   .control = control.view(),
                   .key = words_of(it.key),
                   .gradients = gradients.slice(0, own),
                   .means = as_flat(it.means).slice(0, own),
                   .variances = as_flat(it.variances).slice(0, own),
                   .weights = as_flat(it.weights).slice(0, own)},
                  groups_for_packs(1, own.size()));
    }
    return plan(device, kernels::adamw_update_coded,
                {.count = u32(own.size()),
                 .rates = rates,
                 .rounding = rounding,
                 .control = control.view(),
                 .key = words_of(it.key),
                 .gradients = gradients.slice(0, own),
                 .means = it.means.view().slice(0, blocks),
                 .deviations = it.variances.view().slice(0, blocks),
                 .scales = it.scales.view().slice(0, blocks),
                 .weights = as_flat(it.weights).slice(0, own)},
                divide_up(blocks.size(), group_size));
  };
  launch_in_blocks(device, gradients.shape[0], it.key, plan_part);
}

}  // namespace

Tensor control_entry(const Tensor& control, Control index) {
  return Tensor(control.view().select(0, index));
}

void prepare_step(const Tensor& control, const std::vector<Tensor>& gradients,
                  const Optimizer::Settings& settings,
                  const std::function<void(const Tensor&)>& total) {
  const Device& device = control.device();
  const Tensor squares = gradients.empty() ? zeros(device, {}) : sum_of_squares(device, gradients);
  if (total) total(squares);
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
  for (const AdamWTensors& it : parameters) {
    TableEntry entry{
        {as_flat(it.gradient), as_flat(it.means), as_flat(it.variances), as_flat(it.weights)},
        decay_for(it.weights, options.weight_decay)};
    if (suits_table(entry.arrays)) {
      entries.push_back(std::move(entry));
    } else {
      update_alone(control, it, options);
    }
  }
  launch_tables(kernels::adamw_update_many.variants.front(), entries,
                {to_argument(1 - options.beta1), to_argument(1 - options.beta2),
                 to_argument(options.epsilon), to_argument(kernels::Input(control.view()))});
}

void sgd_update(const Tensor& control, const Tensor& weights, const Tensor& gradient,
                const Tensor& velocities, const SgdOptions& options, const RandomKey& key) {
  const View gradients = as_flat(cast(gradient, DType::f32));
  const auto plan_part = [&](Range /*blocks*/, Range own, kernels::Rounding rounding) {
    return plan(control.device(), kernels::sgd_update,
                {.count = u32(own.size()),
                 .momentum = options.momentum,
                 .decay = decay_for(weights, options.weight_decay),
                 .rounding = rounding,
                 .control = control.view(),
                 .key = words_of(key),
                 .gradients = gradients.slice(0, own),
                 .velocities = velocities.defined() ? as_flat(velocities).slice(0, own) : View{},
                 .weights = as_flat(weights).slice(0, own)},
                groups_for_packs(1, own.size()));
  };
  launch_in_blocks(control.device(), gradients.shape[0], key, plan_part);
}

}  // namespace ingot::optimize
