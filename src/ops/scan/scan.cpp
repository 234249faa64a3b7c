#include "ops/scan/scan.h"

#include <algorithm>
#include <cmath>

#include "ingot/autograd.h"
#include "ingot/math.h"
#include "kernels/cache_scan.h"
#include "kernels/constants/delta.h"
#include "kernels/scan.h"
#include "ops/pointwise/pointwise.h"
#include "ops/scan/operands.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::delta::chunk_length;
using slang::delta::max_head_size;
using slang::delta::teams_per_group;

constexpr const char* op = "delta_rule";

/// The kernels for every device, between whose launches the lines are split.
struct Scan : ScanOperands {
  int64_t chunk_count() const { return divide_up(time(), chunk_length); }

  /// `arguments_for` gets the lines, their range, and that of their sequences.
  template <typename Arguments, typename MakeArguments>
  void launch(const kernels::KernelSet<Arguments>& kernel, int64_t groups_per_line,
              const MakeArguments& arguments_for) const {
    launch_in_parts(value.device, {line_count()}, [&](const Part& part) {
      const Range own = part[0];
      const Range batch{own.begin / heads.head_count, divide_up(own.end, heads.head_count)};
      const kernels::Lines lines{u32(own.begin % heads.head_count), u32(own.size()), u32(time()),
                                 examples.present()};
      return plan(value.device, kernel, arguments_for(lines, own, batch),
                  own.size() * groups_per_line);
    });
  }

  /// Fills `output`, or else the other two.
  void forward(const View& output, const View& work = {}, const View& matrices = {}) const {
    launch(kernels::scan_forward, divide_up(heads.value_size, teams_per_group),
           [&](kernels::Lines lines, Range own, Range batch) {
             return kernels::ScanForward{to_kernel(heads),       lines,
                                         work.present(),         query.slice(0, batch),
                                         key.slice(0, batch),    value.slice(0, batch),
                                         gates.slice(0, batch),  examples.slice(0, batch),
                                         output.slice(0, batch), work.slice(0, own),
                                         matrices.slice(0, own)};
           });
  }

  Gradients backward(const View& upstream) const {
    const auto floats = [&](Shape shape) {
      return View::allocate(value.device, std::move(shape), DType::f32);
    };
    const View work = floats({line_count(), time(), 4, heads.value_size});
    const View matrices =
        floats({line_count(), chunk_count(), 2, heads.value_size, heads.key_size});
    const View for_keys = floats({line_count(), time(), 2, heads.key_size});
    forward({}, work, matrices);
    launch(kernels::scan_backward, divide_up(heads.value_size, teams_per_group),
           [&](kernels::Lines lines, Range own, Range batch) {
             return kernels::ScanBackward{to_kernel(heads),         lines,
                                          query.slice(0, batch),    key.slice(0, batch),
                                          gates.slice(0, batch),    examples.slice(0, batch),
                                          upstream.slice(0, batch), work.slice(0, own),
                                          matrices.slice(0, own)};
           });
    launch(kernels::scan_key_gradients, chunk_count() * divide_up(heads.key_size, teams_per_group),
           [&](kernels::Lines lines, Range own, Range batch) {
             return kernels::ScanKeyGradients{to_kernel(heads),         lines,
                                              query.slice(0, batch),    key.slice(0, batch),
                                              gates.slice(0, batch),    examples.slice(0, batch),
                                              upstream.slice(0, batch), work.slice(0, own),
                                              matrices.slice(0, own),   for_keys.slice(0, own)};
           });

    const Shape by_key_head{batch_count() * heads.key_head_count,
                            heads.head_count / heads.key_head_count, -1};
    const View shared = sum(reshape(Tensor(for_keys), by_key_head), 1)
                            .view()
                            .reshape({by_key_head[0], time(), 2, heads.key_size});
    return {laid_out_as(query, shared.select(2, 0)), laid_out_as(key, shared.select(2, 1)),
            laid_out_as(value, work.select(2, 1)),
            laid_out_as(gates, sum(Tensor(work), 3).view().slice(2, {2, 4}))};
  }

  /// `by_line` is `[lines, time, size]`.
  static Tensor laid_out_as(const View& operand, const View& by_line) {
    const Shape& shape = operand.shape;
    Tensor result = Tensor::empty(operand.device, shape, operand.dtype);
    copy_into(result,
              Tensor(by_line.reshape({shape[0], shape[2], shape[1], shape[3]}).transpose(1, 2)));
    return result;
  }
};

RecurrentHeads checked_heads(const Tensor& query, const Tensor& key, const Tensor& value,
                             const Tensor& gates, bool corrects) {
  require_floating(op, query);
  require_same_device(op, query, {key, value, gates});
  if (query.rank() != 4 || value.rank() != 4 || key.shape() != query.shape() ||
      value.size(0) != key.size(0) || value.size(1) != key.size(1) || value.element_count() == 0 ||
      gates.shape() != Shape{value.size(0), value.size(1), value.size(2), 2}) {
    fail(
        "{}: expected [batch, time, heads, size] with a size of 2 for the gates, got {}, {}, {} "
        "and {}",
        op, to_string(query.shape()), to_string(key.shape()), to_string(value.shape()),
        to_string(gates.shape()));
  }
  const RecurrentHeads heads{key.size(2), value.size(2), key.size(3), value.size(3), corrects};
  check_heads(heads);
  return heads;
}

/// `output` has its heads joined.
Tensor with_skips(const RawRecurrence& raw, const Tensor& output) {
  if (!raw.skips.defined()) return output;
  const Shape by_head{output.size(0), output.size(1), raw.heads.head_count, -1};
  const Tensor values = reshape(slice(raw.mixed, 2, 0, raw.heads.value_width()), by_head);
  const Tensor skipped = values * reshape(raw.skips, {-1, 1});
  return cast(output + reshape(skipped, output.shape()), output.dtype());
}

}  // namespace

void check_heads(const RecurrentHeads& heads) {
  for (const int64_t size : {heads.key_size, heads.value_size}) {
    if (size < 1 || size > max_head_size) {
      fail("a recurrence takes heads of 1 to {}, not {}", max_head_size, size);
    }
  }
  if (heads.key_head_count < 1 || heads.head_count % heads.key_head_count != 0) {
    fail("the {} heads of a recurrence cannot share {} key heads evenly", heads.head_count,
         heads.key_head_count);
  }
}

Tensor delta_rule(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& gates,
                  const Tensor& example_positions, bool corrects) {
  const Scan scan{{checked_heads(query, key, value, gates, corrects), as_dense(query),
                   as_dense(key), as_dense(value), as_dense(gates), as_dense(example_positions)}};
  require_example_positions(op, example_positions, value);
  Tensor output = Tensor::empty(value.device(), value.shape(), value.dtype());
  suits_chunks(scan) ? scan_in_chunks(scan, output.view()) : scan.forward(output.view());
  record(output, {query, key, value, gates}, [scan](const Tensor& dy) {
    const View upstream = as_dense(dy);
    return suits_chunks(scan) && upstream.offset % pack_size == 0
               ? scan_back_in_chunks(scan, upstream)
               : scan.backward(upstream);
  });
  return output;
}

Tensor recurrence(const RawRecurrence& raw, const Tensor& example_positions) {
  const RecurrentHeads& heads = raw.heads;
  const int64_t batch = raw.mixed.size(0);
  const int64_t time = raw.mixed.size(1);
  const int64_t key_width = heads.key_width();
  const auto size = static_cast<float>(heads.key_size);
  // An RMS norm gives a head the length sqrt(size) times its weight.
  const auto prepared = [&](Tensor rows, float weight) {
    if (heads.corrects) {
      rows = rms_norm(rows, full(raw.mixed.device(), {heads.key_size}, weight),
                      unit_length_epsilon / size);
    }
    return reshape(rows, {batch, time, -1, heads.key_size});
  };
  // The delta rule has queries, keys and values, and the selective scan has them the other way
  // round.
  Shape widths{key_width, key_width, heads.value_width()};
  if (!heads.corrects) std::ranges::reverse(widths);
  std::vector<Tensor> parts = split(raw.mixed, widths, 2);
  if (!heads.corrects) std::ranges::reverse(parts);
  const Tensor steps = pointwise(Function::softplus, cast(raw.steps, DType::f32) + raw.step_biases);
  const Tensor log_decays = -pointwise(Function::exponential, raw.log_rates) * steps;
  const Tensor strengths =
      heads.corrects ? pointwise(Function::sigmoid, cast(raw.strengths, DType::f32)) : steps;
  const Shape by_head{batch, time, heads.head_count, -1};
  const Tensor output =
      delta_rule(prepared(parts[0], 1 / size), prepared(parts[1], 1 / std::sqrt(size)),
                 reshape(parts[2], by_head),
                 concatenate({reshape(log_decays, by_head), reshape(strengths, by_head)}, 3),
                 example_positions, heads.corrects);
  return with_skips(raw, reshape(output, {batch, time, -1}));
}

Tensor cached_recurrence(const RawRecurrence& raw, const Tensor& states,
                         const CachePlaces& places) {
  const Device& device = states.device();
  const RecurrentHeads& heads = raw.heads;
  const View mixed = try_rows(raw.mixed.view()).value();
  // Both are slices of one projection.
  const View steps = try_rows(raw.steps.view()).value();
  const View strengths = heads.corrects ? try_rows(raw.strengths.view()).value() : steps;
  const int64_t run_count = places.runs.size(0);
  Tensor output = Tensor::empty(device, {1, mixed.shape[0], heads.value_width()}, mixed.dtype);
  launch_whole(device, starting_early(plan(device, kernels::scan_in_cache,
                                           {.heads = to_kernel(heads),
                                            .shape = {.run_count = u32(run_count),
                                                      .mixed_stride = u32(mixed.strides[0]),
                                                      .gate_stride = u32(steps.strides[0]),
                                                      .slot_floats = u32(states.view().strides[0]),
                                                      .epsilon = unit_length_epsilon,
                                                      .is_invariant = is_invariant(device)},
                                            .mixed = mixed,
                                            .strengths = strengths,
                                            .steps = steps,
                                            .log_rates = raw.log_rates.view(),
                                            .step_biases = raw.step_biases.view(),
                                            .runs = places.runs.view(),
                                            .states = states.view(),
                                            .output = output.view()},
                                           run_count * heads.head_count *
                                               divide_up(heads.value_size, teams_per_group))));
  return with_skips(raw, output);
}

}  // namespace ingot
