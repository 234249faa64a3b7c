#include "ingot/c/rows.h"

#include <optional>

#include "c/calls.h"
#include "ingot/rows.h"

namespace {

using namespace ingot;

static_assert(static_cast<int>(DType::u8) == INGOT_U8);

/// Lends the caller's memory to tensors, and the device to the caller's stream.
class Call {
 public:
  explicit Call(const ingot_rows& rows)
      : rows_(rows), device_(require(rows.device, "the device").device) {
    if (static_cast<unsigned>(rows.dtype) > INGOT_F16) fail("rows must be f32, bf16 or f16");
    if (!device_.info().is_host) stream_.emplace(device_, rows.stream);
  }

  Tensor array(const void* data, Shape shape, DType dtype = DType::f32) const {
    if (data == nullptr) return {};
    return Tensor::borrow(device_, const_cast<void*>(data), std::move(shape), dtype);
  }

  Tensor matrix(const ingot_matrix& values) const { return matrix(values, rows_.count, dtype()); }

  Tensor matrix(const ingot_matrix& values, int64_t count, DType type) const {
    if (values.data == nullptr) return {};
    return Tensor::borrow(device_, const_cast<void*>(values.data), {count, rows_.width}, type,
                          {values.stride != 0 ? values.stride : rows_.width, 1});
  }

  Tensor ids(const ingot_targets& targets) const {
    return array(targets.ids, {rows_.count}, DType::i32);
  }
  Tensor scores(const ingot_score* data) const { return array(data, {rows_.count, 4}); }

  int64_t head_size(const ingot_norm& norm) const {
    return norm.head_size != 0 ? norm.head_size : rows_.width;
  }
  Tensor statistics(const ingot_norm& norm) const {
    return array(norm.statistics,
                 {rows_.count, rows_.width / std::max<int64_t>(head_size(norm), 1), 2});
  }

  const Device& device() const { return device_; }
  DType dtype() const { return static_cast<DType>(rows_.dtype); }

 private:
  ingot_rows rows_;
  Device device_;
  std::optional<OnCudaStream> stream_;
};

ingot_softmax_options with_defaults(const ingot_softmax_options* options) {
  ingot_softmax_options result = options != nullptr ? *options : ingot_softmax_options{};
  if (result.scale == 0) result.scale = 1;
  return result;
}

CrossEntropyOptions options_of(const ingot_targets& targets) {
  return {.ignore_index = targets.ignore_index, .label_smoothing = targets.label_smoothing};
}

void total(const Call& call, const ingot_score* scores, const ingot_totals* totals) {
  if (totals != nullptr) rows::total_scores(call.scores(scores), call.array(totals, {4}));
}

}  // namespace

int ingot_softmax(ingot_rows rows, ingot_matrix x, ingot_matrix y,
                  const ingot_softmax_options* options) {
  return guarded([&] {
    const Call call(rows);
    const ingot_softmax_options given = with_defaults(options);
    const int64_t period = given.mask_count != 0 ? given.mask_count : rows.count;
    if (period < 0 || (period > 0 && rows.count % period != 0)) {
      fail("softmax: a mask of {} rows does not repeat evenly over {}", period, rows.count);
    }
    const Shape shape{period > 0 ? rows.count / period : 0, period, rows.width};
    const auto run = given.logarithmic != 0 ? rows::log_softmax : rows::softmax;
    run(reshape(call.matrix(x), shape), reshape(call.matrix(y), shape),
        {.scale = given.scale,
         .mask =
             call.matrix(given.mask, period, given.mask_is_boolean != 0 ? DType::u8 : call.dtype()),
         .causal = given.query_count != 0,
         .query_count = given.query_count});
  });
}

int ingot_softmax_backward(ingot_rows rows, ingot_matrix y, ingot_matrix dy, ingot_matrix dx,
                           const ingot_softmax_options* options) {
  return guarded([&] {
    const Call call(rows);
    const ingot_softmax_options given = with_defaults(options);
    const auto run = given.logarithmic != 0 ? rows::log_softmax_backward : rows::softmax_backward;
    run(call.matrix(y), call.matrix(dy), call.matrix(dx), given.scale);
  });
}

int ingot_cross_entropy(ingot_rows rows, ingot_matrix logits, ingot_targets targets,
                        ingot_score* scores, ingot_totals* totals) {
  return guarded([&] {
    const Call call(rows);
    rows::cross_entropy(call.matrix(logits), call.ids(targets), call.scores(scores),
                        options_of(targets));
    total(call, scores, totals);
  });
}

int ingot_cross_entropy_fused(ingot_rows rows, ingot_matrix logits, ingot_targets targets,
                              float scale, ingot_score* scores, ingot_totals* totals) {
  return guarded([&] {
    const Call call(rows);
    rows::cross_entropy_fused(call.matrix(logits), call.ids(targets), call.scores(scores), scale,
                              options_of(targets));
    total(call, scores, totals);
  });
}

int ingot_cross_entropy_backward(ingot_rows rows, ingot_matrix logits, ingot_targets targets,
                                 const ingot_score* scores, const float* loss_gradients,
                                 ingot_matrix gradients) {
  return guarded([&] {
    const Call call(rows);
    rows::cross_entropy_backward(call.matrix(logits), call.ids(targets), call.scores(scores),
                                 call.array(loss_gradients, {rows.count}), call.matrix(gradients),
                                 options_of(targets));
  });
}

int ingot_norm_forward(ingot_rows rows, const ingot_norm* norm, ingot_matrix x,
                       ingot_matrix residual, ingot_matrix y, ingot_matrix sum) {
  return guarded([&] {
    const Call call(rows);
    const Shape head{call.head_size(require(norm, "the norm"))};
    const auto run = norm->centered != 0 ? rows::layer_norm : rows::rms_norm;
    run({.x = call.matrix(x),
         .residual = call.matrix(residual),
         .weight = call.array(norm->weight, head),
         .bias = call.array(norm->bias, head),
         .epsilon = norm->epsilon,
         .y = call.matrix(y),
         .sum = call.matrix(sum),
         .statistics = call.statistics(*norm)});
  });
}

int ingot_norm_backward(ingot_rows rows, const ingot_norm* norm, ingot_matrix x, ingot_matrix dy,
                        ingot_matrix dsum, ingot_matrix dx, float* dweight, float* dbias,
                        float* workspace) {
  return guarded([&] {
    const Call call(rows);
    const Shape head{call.head_size(require(norm, "the norm"))};
    const auto run = norm->centered != 0 ? rows::layer_norm_backward : rows::rms_norm_backward;
    run({.x = call.matrix(x),
         .weight = call.array(norm->weight, head),
         .statistics = call.statistics(*norm),
         .dy = call.matrix(dy),
         .dsum = call.matrix(dsum),
         .dx = call.matrix(dx),
         .dweight = call.array(dweight, head),
         .dbias = call.array(dbias, head),
         .workspace = call.array(workspace, {rows::norm_workspace_size(call.device(), head[0])})});
  });
}

int64_t ingot_norm_workspace_size(const ingot_device* device, int64_t head_size) {
  return device != nullptr && head_size > 0 ? rows::norm_workspace_size(device->device, head_size)
                                            : 0;
}
