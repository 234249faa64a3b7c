// Chooses among the attention kernels, and queues them.

#include "ops/attention/flash.h"

#include "core/runtime.h"
#include "kernels/attention.h"
#include "kernels/attention_cooperative.h"
#include "kernels/attention_mma.h"
#include "kernels/attention_statistics.h"
#include "kernels/constants/attention.h"
#include "ops/attention/cudnn.h"
#include "ops/matmul/matrix_units.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// The rows that a group owns, and the portable kernels' columns.
using slang::attention::edge;

// cuDNN compiles a kernel for each shape, which only training on long rows repays.
constexpr int64_t least_cudnn_queries = 512;

/// One pass of attention, in each implementation.
template <typename Arguments>
struct Pass {
  const kernels::KernelSet<Arguments>& portable;
  const kernels::KernelSet<Arguments>& cooperative;
  const kernels::KernelSet<Arguments>& mma;
};

bool is_in_whole_packs(const View& x) {
  return (x.offset | x.strides[0] | x.strides[1]) % pack_size == 0;
}

bool suits_tensor_cores(const Flash& flash) {
  const int64_t head_size = flash.query.shape[3];
  return size_of(flash.query.dtype) == 2 &&
         (head_size == 64 || head_size == 128 || head_size == 256) &&
         is_in_whole_packs(flash.query) && is_in_whole_packs(flash.key) &&
         is_in_whole_packs(flash.value);
}

/// Its backward pass adds with atomics, in an order that varies, and its dropout is not ours.
bool suits_cudnn(const Flash& flash) {
  const Device& device = flash.query.device;
  // Only Hopper has its backward pass for heads of 256.
  const int capability = device.info().cuda_capability;
  return flash.is_trained && (flash.query.shape[3] > 128 ? capability == 90 : capability >= 80) &&
         !device.runtime().options().deterministic && suits_tensor_cores(flash) &&
         flash.query.shape[1] >= least_cudnn_queries &&
         flash.key.shape[1] == flash.query.shape[1] && flash.dropout_threshold == 0 &&
         flash.window == 0 && flash.lookahead == 0 && !flash.reach.present();
}

/// The pass's groups divide `own` among them, which is the query or the key.
template <typename Arguments>
Launch plan_pass(const Flash& flash, const Pass<Arguments>& pass, const Arguments& arguments,
                 const View& own) {
  const Device& device = flash.query.device;
  const int64_t own_count = own.shape[1];
  const int64_t heads = arguments.shape.batch_count * own.shape[2];
  const auto head_size = static_cast<int>(arguments.shape.head_size);
  if (suits_tensor_cores(flash)) {
    if (device.info().cuda_capability >= 80) {
      return plan(device, pass.mma, arguments, heads * divide_up(own_count, edge), {head_size});
    }
    // The software driver's small matrices are built only for the narrower heads.
    const int tile = cooperative_tile(device, flash.query.dtype);
    if (tile != 0 && (head_size <= 128 || (tile == 16 && has_48_kib(device)))) {
      const int64_t subgroup_count = head_size > 128 ? 2 : 4;
      return plan(device, pass.cooperative, arguments,
                  heads * divide_up(own_count, subgroup_count * tile),
                  {tile, device.info().subgroup_size, head_size});
    }
  }
  return plan(device, pass.portable, arguments,
              heads * divide_up(own_count, edge) * divide_up(head_size, edge));
}

/// Queues a pass in parts: batches that fit a binding, and of their groups, which do about the same
/// work, as many as one launch may take.
template <typename Arguments, typename ArgumentsOf>
void launch_pass(const Flash& flash, const Pass<Arguments>& pass, const View& own,
                 const ArgumentsOf& arguments_of) {
  const Device& device = flash.query.device;
  // The kernels for CUDA's tensor cores know no first group.
  const bool is_divisible = device.info().max_launch_work > 0 && device.info().cuda_capability < 80;
  constexpr int64_t share_count = 1 << 12;
  const int64_t work_of_batch =
      3 * flash.query.element_count() / std::max<int64_t>(own.shape[0], 1) * flash.key.shape[1];
  launch_in_parts(device, {own.shape[0], is_divisible ? share_count : 1}, [&](const Part& part) {
    Arguments arguments = arguments_of(part[0]);
    if (!is_divisible) return plan_pass(flash, pass, arguments, own);
    const int64_t all = plan_pass(flash, pass, arguments, own).group_count;
    arguments.shape.first_group = u32(all * part[1].begin / share_count);
    Launch launch = plan_pass(flash, pass, arguments, own);
    launch.group_count = all * part[1].end / share_count - arguments.shape.first_group;
    launch.work = work_of_batch * part[0].size() / share_count * part[1].size();
    return launch;
  });
}

kernels::AttentionShape shape_of(const Flash& flash, Range batch) {
  return {.batch_count = u32(batch.size()),
          .head_count = u32(flash.query.shape[2]),
          .key_head_count = u32(flash.key.shape[2]),
          .query_count = u32(flash.query.shape[1]),
          .key_count = u32(flash.key.shape[1]),
          .head_size = u32(flash.query.shape[3]),
          .query_batch_stride = u32(flash.query.strides[0]),
          .query_stride = u32(flash.query.strides[1]),
          .key_batch_stride = u32(flash.key.strides[0]),
          .key_stride = u32(flash.key.strides[1]),
          .value_batch_stride = u32(flash.value.strides[0]),
          .value_stride = u32(flash.value.strides[1]),
          .scale = flash.scale,
          .causal = flash.causal,
          .window = u32(flash.window),
          .lookahead = u32(flash.lookahead),
          .reach_words = flash.reach.present() ? u32(flash.reach.shape[2]) : 0,
          .dropout_threshold = flash.dropout_threshold,
          .dropout_stream = flash.dropout_stream,
          .first_batch = u32(batch.begin)};
}

View statistics_of(const Flash& flash, const View& upstream) {
  const Shape rows = row_shape(upstream.shape);
  const View statistics = View::allocate(upstream.device, {rows[0], 2}, DType::f32);
  launch_rows(upstream.reshape(rows), kernels::attention_statistics,
              [&](RowTeams teams, Range part) {
                return kernels::AttentionStatistics{
                    .rows = teams,
                    .output = flash.output.reshape(rows).slice(0, part),
                    .upstream = upstream.reshape(rows).slice(0, part),
                    .log_sums = flash.log_sums.reshape({rows[0]}).slice(0, part),
                    .statistics = statistics.slice(0, part)};
              });
  return statistics.reshape({upstream.shape[0], upstream.shape[1], upstream.shape[2], 2});
}

template <typename Arguments>
void launch_gradient(const Flash& flash, const Pass<Arguments>& pass, const View& upstream,
                     const View& statistics, const View& own, const View& gradient) {
  launch_pass(flash, pass, own, [&](Range batch) {
    return Arguments{.shape = shape_of(flash, batch),
                     .gradient_stride = u32(gradient.strides[1]),
                     .query = flash.query.slice(0, batch),
                     .key = flash.key.slice(0, batch),
                     .value = flash.value.slice(0, batch),
                     .upstream = upstream.slice(0, batch),
                     .statistics = statistics.slice(0, batch),
                     .examples = flash.reach.slice(0, batch),
                     .random_key = flash.random_key,
                     .gradient = gradient.slice(0, batch)};
  });
}

}  // namespace

void Flash::forward() {
  const Device& device = query.device;
  const Shape& shape = query.shape;
  output = View::allocate(device, shape, query.dtype);
  log_sums = View::allocate(device, {shape[0], shape[1], shape[2]}, DType::f32);
  is_on_cudnn = suits_cudnn(*this) && forward_with_cudnn(*this);
  if (is_on_cudnn) return;
  const Pass pass{kernels::attention_forward, kernels::attention_forward_cooperative,
                  kernels::attention_forward_mma};
  launch_pass(*this, pass, query, [&](Range batch) {
    return kernels::AttentionForward{.shape = shape_of(*this, batch),
                                     .query = query.slice(0, batch),
                                     .key = key.slice(0, batch),
                                     .value = value.slice(0, batch),
                                     .examples = reach.slice(0, batch),
                                     .random_key = random_key,
                                     .output = output.slice(0, batch),
                                     .log_sums = log_sums.slice(0, batch)};
  });
}

void Flash::backward(const View& upstream, const View& query_gradient,
                     const View& key_value_gradient) const {
  if (is_on_cudnn) {
    return backward_with_cudnn(*this, upstream, query_gradient, key_value_gradient.select(2, 0),
                               key_value_gradient.select(2, 1));
  }
  const View statistics = statistics_of(*this, upstream);
  const Pass for_queries{kernels::attention_query_gradient,
                         kernels::attention_query_gradient_cooperative,
                         kernels::attention_query_gradient_mma};
  const Pass for_keys{kernels::attention_key_gradient, kernels::attention_key_gradient_cooperative,
                      kernels::attention_key_gradient_mma};
  launch_gradient(*this, for_queries, upstream, statistics, query, query_gradient);
  launch_gradient(*this, for_keys, upstream, statistics, key, key_value_gradient);
}

}  // namespace ingot
