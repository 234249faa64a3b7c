// The norms' kernels, on tensors that the caller provides.
#include "core/error.h"
#include "ingot/rows.h"
#include "kernels/norm_backward.h"
#include "kernels/norm_forward.h"
#include "ops/norm/norm.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/checks.h"
#include "ops/shared/row_strategy.h"

namespace ingot {
namespace {

constexpr int most_packs = 4;
// The backward pass keeps two sums for each element that it holds. Fewer elements leave room for
// more groups, where a group can still hold the row.
constexpr int fewer_packs = 2;
// Its groups for each compute unit. These fill the device; more would leave more partial sums.
constexpr int64_t groups_per_unit = 6;
// Writing a group's sums out costs as much as several rows, so fewer groups take short inputs.
constexpr int64_t resident_groups = 2;
constexpr int64_t least_rounds = 16;

/// What both passes know of their arguments.
struct Layout {
  Layout(bool centered, const Tensor& input, const Tensor& weights)
      : op(centered ? "layer_norm" : "rms_norm"),
        like(input),
        x(require_rows(op, "x", input, input)) {
    if (!weights.defined()) fail("{}: needs a weight", op);
    size = weights.element_count();
    if (size == 0 || x.shape[1] % size != 0) {
      fail("{}: a weight of {} does not fit rows of {}", op, to_string(weights.shape()),
           x.shape[1]);
    }
    weight = vector("the weight", weights);
    heads = {u32(x.shape[1] / size), centered};
  }

  View matrix(const char* role, const Tensor& tensor) const {
    return tensor.defined() ? require_rows(op, role, tensor, like) : View{};
  }
  View vector(const char* role, const Tensor& tensor) const {
    return tensor.defined() ? require_array(op, role, tensor, like, DType::f32, {size}) : View{};
  }
  View statistics(const Tensor& tensor) const {
    return require_array(op, "the statistics", tensor, like, DType::f32,
                         {x.shape[0], heads.count, 2});
  }
  RowAccess access(std::initializer_list<View> operands) const {
    const bool suits = x.device.info().has_vector_access && has_aligned_rows(operands) &&
                       has_aligned_rows({x, x.slice(1, {0, size}), weight});
    return suits ? RowAccess::aligned_vectors : RowAccess::elements;
  }
  RowPlan plan_for(RowAccess access, int packs) const {
    return plan_within_group(x.slice(1, {0, size}), access, packs);
  }
  RowTeams teams(const RowPlan& how, Range rows) const {
    return {rows.size() * heads.count, size, how.team_size};
  }

  const char* op;
  Tensor like;
  View x;
  View weight;
  int64_t size = 0;
  kernels::Heads heads{};
};

uint32_t stride_of(const View& matrix) { return matrix.present() ? u32(matrix.strides[0]) : 0; }

void forward(bool centered, const rows::Norm& norm) {
  const Layout layout(centered, norm.x, norm.weight);
  const View residual = layout.matrix("the residual", norm.residual);
  const View y = require_rows(layout.op, "y", norm.y, norm.x);
  const View sum = layout.matrix("the sum", norm.sum);
  const View bias = layout.vector("the bias", norm.bias);
  const View statistics = norm.statistics.defined() ? layout.statistics(norm.statistics) : View{};
  if (sum.present() != residual.present()) fail("{}: a residual and a sum go together", layout.op);

  const RowPlan how = layout.plan_for(layout.access({residual, y, sum, bias}), most_packs);
  launch_in_parts(y.device, {y.shape[0]}, [&](const Part& part) {
    const Range rows = part[0];
    const RowTeams teams = layout.teams(how, rows);
    return starting_early(
        plan(y.device, kernels::norm_forward,
             {.rows = teams,
              .heads = layout.heads,
              .strides = {stride_of(layout.x), stride_of(residual), stride_of(y), stride_of(sum)},
              .has_residual = residual.present(),
              .has_bias = bias.present(),
              .has_statistics = statistics.present(),
              .epsilon = norm.epsilon,
              .x = layout.x.slice(0, rows),
              .residual = residual.slice(0, rows),
              .weight = layout.weight,
              .bias = bias,
              .y = y.slice(0, rows),
              .sum = sum.slice(0, rows),
              .statistics = statistics.slice(0, rows)},
             teams.group_count(), {static_cast<int>(how.access), how.packs}));
  });
}

int64_t most_groups(const Device& device, int64_t size) {
  return std::min(groups_per_unit * device.info().compute_units,
                  rows_per_binding(device, size + size / 2));
}

RowPlan plan_backward(const Layout& layout, RowAccess access) {
  const RowPlan lean = layout.plan_for(access, fewer_packs);
  // Widths such as 768 fill a subgroup with three packs, and then need no barrier.
  if (access != RowAccess::elements && size_of(layout.x.dtype) == 2) {
    const RowPlan snug = layout.plan_for(access, fewer_packs + 1);
    if (snug.team_size < lean.team_size && snug.strategy == RowStrategy::subgroup) return snug;
  }
  const bool is_built = access != RowAccess::elements || layout.x.dtype == DType::f32;
  if (is_built && lean.strategy != RowStrategy::online) return lean;
  const RowPlan full = layout.plan_for(access, most_packs);
  return full.strategy == RowStrategy::online ? layout.plan_for(RowAccess::elements, most_packs)
                                              : full;
}

int64_t backward_group_count(const Layout& layout, const RowPlan& how) {
  const DeviceInfo& info = layout.x.device.info();
  const int64_t wanted = layout.teams(how, {0, layout.x.shape[0]}).group_count();
  const int64_t wave = resident_groups * info.compute_units;
  int64_t enough = std::max<int64_t>(wanted / least_rounds / wave, 1) * wave;
  // Only CUDA is told how many groups must fit a unit, so there one wave is sure to fill it.
  if (info.cuda_capability != 0) enough = how.packs == most_packs ? info.compute_units : wave;
  const int64_t most = most_groups(layout.x.device, layout.size);
  return std::clamp<int64_t>(std::min(wanted, enough), 1, most);
}

void backward(bool centered, const rows::NormGradient& gradient) {
  const Layout layout(centered, gradient.x, gradient.weight);
  const Device& device = layout.x.device;
  const View statistics = layout.statistics(gradient.statistics);
  const View dy = require_rows(layout.op, "dy", gradient.dy, gradient.x);
  const View dx = require_rows(layout.op, "dx", gradient.dx, gradient.x);
  const View dsum = layout.matrix("dsum", gradient.dsum);
  const std::array results{layout.vector("dweight", gradient.dweight),
                           layout.vector("dbias", gradient.dbias)};

  const RowPlan how = plan_backward(layout, layout.access({dy, dsum, dx}));
  const int64_t group_count = backward_group_count(layout, how);
  View partials;
  if (results[0].present() || results[1].present()) {
    const int64_t needed = rows::norm_workspace_size(device, layout.size);
    const int64_t given = gradient.workspace.defined() ? gradient.workspace.element_count() : 0;
    if (given < needed)
      fail("{}: the workspace has {} floats and needs {}", layout.op, given, needed);
    partials = require_array(layout.op, "the workspace", gradient.workspace, gradient.x, DType::f32,
                             {given})
                   .slice(0, {0, group_count * 2 * layout.size})
                   .reshape({1, group_count, 2, layout.size});
  }

  launch_in_parts(device, {dx.shape[0]}, [&](const Part& part) {
    const Range rows = part[0];
    const Partials use = rows.begin == 0 ? Partials::overwrite : Partials::add;
    return plan(device, kernels::norm_backward,
                {.rows = layout.teams(how, rows),
                 .heads = layout.heads,
                 .strides = {stride_of(layout.x), stride_of(dy), stride_of(dsum), stride_of(dx)},
                 .group_count = u32(group_count),
                 .has_dsum = dsum.present(),
                 .partials_use = static_cast<uint32_t>(partials.present() ? use : Partials::none),
                 .x = layout.x.slice(0, rows),
                 .weight = layout.weight,
                 .statistics = statistics.slice(0, rows),
                 .dy = dy.slice(0, rows),
                 .dsum = dsum.slice(0, rows),
                 .dx = dx.slice(0, rows),
                 .partials = partials},
                group_count, {static_cast<int>(how.access), how.packs});
  });
  for (const int64_t which : {0, 1}) {
    if (!results[which].present()) continue;
    reduce_chunks(Reduction::sum, partials.select(2, which), group_count,
                  results[which].reshape({1, 1, layout.size}));
  }
}

}  // namespace

void rows::layer_norm(const Norm& norm) { forward(true, norm); }
void rows::rms_norm(const Norm& norm) { forward(false, norm); }
void rows::layer_norm_backward(const NormGradient& gradient) { backward(true, gradient); }
void rows::rms_norm_backward(const NormGradient& gradient) { backward(false, gradient); }

int64_t rows::norm_workspace_size(const Device& device, int64_t weight_size) {
  return most_groups(device, weight_size) * 2 * weight_size;
}

}  // namespace ingot
