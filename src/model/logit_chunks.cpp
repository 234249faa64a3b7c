#include "model/logit_chunks.h"

#include <algorithm>

#include "ingot/autograd.h"
#include "ops/loss/loss.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {

Tensor capped(const Tensor& logits, float cap) {
  return cap != 0 ? pointwise(Function::tangent, logits / cap) * cap : logits;
}

Tensor score_in_chunks(const Tensor& x, int64_t vocabulary_size,
                       const std::function<Tensor(const Tensor&, Range)>& score,
                       int64_t chunk_elements) {
  const Tensor rows = reshape(x, {-1, x.size(-1)});
  const int64_t step = std::max<int64_t>(chunk_elements / vocabulary_size, 1);
  std::vector<Tensor> parts;
  for (int64_t first = 0; first < rows.size(0); first += step) {
    const Range range{first, std::min(first + step, rows.size(0))};
    parts.push_back(recompute([=](const Tensor& chunk) { return score(chunk, range); },
                              slice(rows, 0, range.begin, range.end)));
  }
  return parts.size() == 1 ? parts[0] : concatenate(parts, 0);
}

Tensor chunked_cross_entropy(const Tensor& x, int64_t vocabulary_size,
                             const std::function<Tensor(const Tensor&)>& logits_of,
                             const Tensor& targets, const CrossEntropyOptions& options,
                             int64_t chunk_elements) {
  require_targets("chunked_cross_entropy", x, targets);
  const Tensor ids = reshape(targets, {-1});
  CrossEntropyOptions each = options;
  each.reduction = LossReduction::none;
  const auto score = [=](const Tensor& rows, Range range) {
    return cross_entropy(logits_of(rows), slice(ids, 0, range.begin, range.end), each);
  };
  const Tensor losses = score_in_chunks(x, vocabulary_size, score, chunk_elements);
  if (options.reduction == LossReduction::none) return reshape(losses, targets.shape());
  if (options.reduction == LossReduction::sum) return sum(losses);
  return counted_mean(losses, counted_targets(ids, options));
}

// Which targets count does not depend on the logits.
Tensor counted_targets(const Tensor& targets, const CrossEntropyOptions& options) {
  Shape shape = targets.shape();
  shape.push_back(1);
  return score_tokens(zeros(targets.device(), shape), targets, options).counted;
}

Tensor counted_mean(const Tensor& values, const Tensor& counted) {
  return sum(values * counted) / (relu(sum(counted) - 1) + 1);
}

}  // namespace ingot
