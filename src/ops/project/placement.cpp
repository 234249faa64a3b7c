#include "ops/project/project.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

/// Moves each run of tensors that can share a buffer into one.
void place_in_runs(std::span<const Tensor> tensors) {
  const auto is_movable = [](const Tensor& x) {
    return x.defined() && !x.requires_grad() && x.is_contiguous() && !x.device().info().is_host &&
           x.view().offset == 0 && size_of(x.dtype(), x.element_count()) % 16 == 0;
  };
  while (!tensors.empty()) {
    const Tensor& first = tensors.front();
    const auto end = std::ranges::find_if_not(tensors, [&](const Tensor& x) {
      return is_movable(x) && is_movable(first) && x.dtype() == first.dtype();
    });
    const std::span<const Tensor> run(tensors.begin(), end);
    tensors = tensors.subspan(std::max<size_t>(run.size(), 1));
    if (run.size() < 2) continue;

    Shape shape = first.shape();
    for (const Tensor& x : run.subspan(1)) shape[0] += x.size(0);
    if (size_of(first.dtype(), element_count(shape)) > first.device().info().max_buffer_bytes)
      continue;
    const View together = View::allocate(first.device(), shape, first.dtype());
    Range rows;
    for (const Tensor& x : run) {
      rows = {rows.end, rows.end + x.size(0)};
      copy_into(Tensor(as_words(together.slice(0, rows))), Tensor(as_words(x.view())));
      x.move_to(together.slice(0, rows));
    }
  }
}

}  // namespace

void place_together(std::span<const LinearWeights> layers) {
  for (const auto member : {&LinearWeights::weight, &LinearWeights::bias, &LinearWeights::scales}) {
    std::vector<Tensor> tensors;
    for (const LinearWeights& layer : layers) tensors.push_back(layer.*member);
    place_in_runs(tensors);
  }
}

}  // namespace ingot
