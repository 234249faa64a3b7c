#include "train/sum_gradients.h"

#include <algorithm>
#include <ranges>

#include "core/runtime.h"
#include "core/tape.h"
#include "core/view.h"
#include "ingot/ops.h"
#include "ops/collective/reducer.h"

namespace ingot {
namespace {

/// The gradients, each made contiguous and its parameter's own, as an op may give one tensor to
/// several inputs and a sum in place must not count it twice.
std::vector<Binding> separate_gradients(const std::vector<Tensor>& parameters) {
  std::vector<Binding> bindings;
  for (const Tensor& parameter : parameters) {
    if (!parameter.grad().defined()) continue;
    Tensor& gradient = parameter.tape_node()->gradient;
    const auto shares_memory = std::bind_front(overlap, gradient.view().binding());
    if (gradient.dtype() != DType::f32 || !gradient.is_contiguous() ||
        std::ranges::any_of(bindings, shares_memory)) {
      const Tensor copy = Tensor::empty(gradient.device(), gradient.shape());
      copy_into(copy, gradient);
      gradient = copy;
    }
    bindings.push_back(gradient.view().binding());
  }
  return bindings;
}

/// How many launches there are up to the last one that reads or writes `tensor`.
size_t launches_until_complete(const std::vector<Launch>& launches, const Binding& tensor) {
  const auto last = std::find_if(launches.rbegin(), launches.rend(), [&](const Launch& launch) {
    return std::ranges::any_of(launch.arguments, std::bind_front(overlap, tensor),
                               &Argument::binding);
  });
  return launches.rend() - last;
}

struct PlacedBucket {
  Bucket tensors;
  size_t size_bytes = 0;
  size_t position = 0;  ///< The number of launches that come before it.
};

/// Tensors keep the order that they are given in, so that every process has the same buckets
/// whichever kernels its device takes.
std::vector<PlacedBucket> fill_buckets(const std::vector<Launch>& launches,
                                       const std::vector<Binding>& tensors, size_t bucket_bytes) {
  std::vector<PlacedBucket> buckets(1);
  for (const Binding& tensor : tensors) {
    if (!buckets.back().tensors.empty() && buckets.back().size_bytes >= bucket_bytes) {
      buckets.push_back({.position = buckets.back().position});
    }
    PlacedBucket& bucket = buckets.back();
    bucket.tensors.push_back(tensor);
    bucket.size_bytes += tensor.size_bytes;
    bucket.position = std::max(bucket.position, launches_until_complete(launches, tensor));
  }
  return buckets;
}

std::vector<Argument> as_outputs(const std::vector<Binding>& tensors) {
  std::vector<Argument> arguments;
  arguments.reserve(tensors.size());
  for (const Binding& tensor : tensors) {
    arguments.push_back({.kind = Argument::Kind::output, .binding = tensor});
  }
  return arguments;
}

}  // namespace

void sum_gradients(const std::shared_ptr<ProcessGroup>& group, const Tensor& loss,
                   const std::vector<Tensor>& parameters, size_t bucket_bytes) {
  Runtime& runtime = loss.device().runtime();
  std::vector<Launch>& launches = runtime.captured_launches();
  // A backward pass completes the gradients of the last layers first.
  std::vector<Binding> tensors = separate_gradients(parameters);
  std::ranges::reverse(tensors);
  tensors.push_back(loss.view().binding());

  const std::shared_ptr<Reducer> reducer = make_reducer(runtime, group);
  const bool is_interlude = !reducer->is_recordable();
  const std::vector<PlacedBucket> buckets = fill_buckets(launches, tensors, bucket_bytes);
  for (const PlacedBucket& bucket : buckets | std::views::reverse) {
    launches.insert(launches.begin() + static_cast<ptrdiff_t>(bucket.position),
                    Launch{.name = "start_gradient_sum",
                           .arguments = as_outputs(bucket.tensors),
                           .call = [reducer, bucket](Backend&) { reducer->start(bucket.tensors); },
                           .is_interlude = is_interlude});
  }
  runtime.submit({.name = "finish_gradient_sums",
                  .arguments = as_outputs(tensors),
                  .call = [reducer](Backend&) { reducer->finish(); },
                  .is_interlude = is_interlude});
}

}  // namespace ingot
