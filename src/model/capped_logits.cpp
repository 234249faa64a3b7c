#include "model/capped_logits.h"

#include <algorithm>

#include "ingot/autograd.h"
#include "ops/loss/loss.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {

Tensor capped(const Tensor& logits, float cap) {
  return cap != 0 ? pointwise(Function::tangent, logits / cap) * cap : logits;
}

Tensor capped_cross_entropy(const Tensor& x, const Tensor& weight, float cap, const Tensor& targets,
                            const CrossEntropyOptions& options, int64_t chunk_elements) {
  if (cap == 0) return linear_cross_entropy(x, weight, targets, options);
  require_targets("capped_cross_entropy", x, targets);
  const Tensor rows = reshape(x, {-1, x.size(-1)});
  const Tensor ids = reshape(targets, {-1});
  CrossEntropyOptions each = options;
  each.reduction = LossReduction::none;
  const int64_t step = std::max<int64_t>(chunk_elements / weight.size(0), 1);
  std::vector<Tensor> parts;
  for (int64_t first = 0; first < rows.size(0); first += step) {
    const int64_t end = std::min(first + step, rows.size(0));
    const auto losses_of = [=, own = slice(ids, 0, first, end)](const Tensor& chunk) {
      return cross_entropy(capped(linear(chunk, weight), cap), own, each);
    };
    parts.push_back(recompute(losses_of, slice(rows, 0, first, end)));
  }
  const Tensor losses = concatenate(parts, 0);
  if (options.reduction == LossReduction::none) return reshape(losses, targets.shape());
  if (options.reduction == LossReduction::sum) return sum(losses);
  // Which targets count does not depend on the logits.
  const Tensor count = sum(score_tokens(zeros(x.device(), {ids.size(0), 1}), ids, options).counted);
  return sum(losses) / (relu(count - 1) + 1);
}

}  // namespace ingot
