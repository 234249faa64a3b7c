#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/philox.h"
#include "ingot/generate.h"

namespace ingot {
namespace {

struct Candidate {
  float weight;  // Its probability over that of the most likely token.
  int32_t id;
};

/// A total order, so that ties fall the same way with every standard library.
bool more_likely(const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
}

double total_weight(const std::vector<Candidate>& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

void keep_top_k(std::vector<Candidate>& candidates, int64_t count) {
  if (count == 0 || count >= std::ssize(candidates)) return;
  std::ranges::partial_sort(candidates, candidates.begin() + count, more_likely);
  candidates.resize(count);
}

void keep_top_p(std::vector<Candidate>& candidates, double share) {
  if (share >= 1) return;
  const double total = total_weight(candidates);
  // Tokens this light cannot together make up the share left out, and there are few others to sort.
  const double negligible = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& token) { return token.weight < negligible; });
  std::ranges::sort(candidates, more_likely);

  size_t count = 1;
  for (double kept = candidates[0].weight; kept < share * total && count < candidates.size();) {
    kept += candidates[count++].weight;
  }
  candidates.resize(count);
}

/// In [0, 1).
double uniform(uint64_t seed, uint64_t draw) {
  const PhiloxWords words =
      philox(seed, {static_cast<uint32_t>(draw), static_cast<uint32_t>(draw >> 32), 0, 0});
  return static_cast<double>((uint64_t{words[0]} << 32 | words[1]) >> 11) * 0x1p-53;
}

void validate(const SamplingOptions& options) {
  const auto is_share = [](float value) { return value >= 0 && value <= 1; };
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    fail("the temperature must be 0 or more, not {}", options.temperature);
  }
  if (options.top_k < 0) fail("top-k must be 0 or more, not {}", options.top_k);
  if (!is_share(options.top_p)) fail("top-p must be from 0 to 1, not {}", options.top_p);
  if (!is_share(options.min_p)) fail("min-p must be from 0 to 1, not {}", options.min_p);
}

}  // namespace

int32_t sample(std::span<const float> logits, const SamplingOptions& options, uint64_t draw) {
  validate(options);
  const auto best = std::ranges::max_element(logits);
  if (best == logits.end() || !std::isfinite(*best) ||
      std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) {
    fail("the model's logits are not finite. Try --dtype f32, or check its weights.");
  }
  if (options.temperature == 0) return static_cast<int32_t>(best - logits.begin());

  std::vector<Candidate> candidates;
  candidates.reserve(logits.size());
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    const float weight = std::exp((logits[id] - *best) / options.temperature);
    if (weight > 0) candidates.push_back({weight, id});
  }
  keep_top_k(candidates, options.top_k);
  keep_top_p(candidates, options.top_p);
  std::erase_if(candidates, [&](const Candidate& token) { return token.weight < options.min_p; });

  double remaining = uniform(options.seed, draw) * total_weight(candidates);
  for (const Candidate& candidate : candidates) {
    remaining -= candidate.weight;
    if (remaining < 0) return candidate.id;
  }
  return candidates.back().id;
}

}  // namespace ingot
