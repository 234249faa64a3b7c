#include "generate/score.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"

namespace ingot {
namespace {

// The logits of so many tokens are held at once: 64 MiB of the largest vocabularies.
constexpr int64_t scored_rows = 64;

}  // namespace

TokenScore score_token(int32_t id, std::span<const float> logits, int64_t likeliest_count) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  const auto scored = [&, shift = largest + static_cast<float>(std::log(total))](int32_t token) {
    return ScoredToken{token, logits[token] - shift};
  };

  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min<int64_t>(likeliest_count, std::ssize(order));
  std::ranges::partial_sort(order, end, {},
                            [&](int32_t token) { return std::pair(-logits[token], token); });
  TokenScore result{scored(id)};
  std::transform(order.begin(), end, std::back_inserter(result.likeliest), scored);
  return result;
}

std::vector<TokenScore> score_tokens(const Model& model, const Tokenizer& tokenizer,
                                     std::span<const int32_t> ids, int64_t likeliest_count) {
  if (likeliest_count < 0) fail("cannot list the {} likeliest tokens", likeliest_count);
  model.check_ids(ids);
  for (const int32_t id : ids) tokenizer.token_bytes(id);  // Throws for one that is only padding.
  std::vector<TokenScore> scores;
  const int64_t count = std::ssize(ids) - 1;
  if (count <= 0) return scores;
  const NoGrad no_grad;
  const Tensor hidden =
      model.hidden_states(Tensor::from_ids(model.device(), {1, count}, ids.first(count)));
  const int64_t width = model.config().vocabulary_size;
  const int64_t choice_count = std::min(width, tokenizer.vocabulary_size());
  for (int64_t first = 0; first < count; first += scored_rows) {
    const int64_t end = std::min(first + scored_rows, count);
    const std::vector<float> logits = model.logits(slice(hidden, 1, first, end)).to_floats();
    if (std::ranges::any_of(logits, [](float it) { return !(it < INFINITY); }))
      fail("the model's logits are not finite. Try --dtype f32, or check its weights.");
    for (int64_t row = first; row < end; ++row) {
      scores.push_back(score_token(ids[row + 1],
                                   std::span(logits).subspan((row - first) * width, choice_count),
                                   likeliest_count));
    }
  }
  return scores;
}

}  // namespace ingot
