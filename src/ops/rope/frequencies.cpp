#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "ingot/rope.h"

namespace ingot {
namespace {

constexpr double turn = 2 * std::numbers::pi;

// Each scaling slows a frequency by the whole factor, not at all, or by a blend of the two. These
// give the share of the slowed one.

double llama3_share(const RopeConfig& config, double frequency) {
  const double turns = static_cast<double>(config.original_context) * frequency / turn;
  if (turns >= config.high_frequency_factor) return 0;
  if (turns <= config.low_frequency_factor) return 1;
  return (config.high_frequency_factor - turns) /
         (config.high_frequency_factor - config.low_frequency_factor);
}

double yarn_share(const RopeConfig& config, double pair, double head_size) {
  const auto pair_that_makes = [&](double turns) {
    return head_size / 2 * std::log(static_cast<double>(config.original_context) / (turns * turn)) /
           std::log(config.theta);
  };
  const double fast = pair_that_makes(config.beta_fast);
  const double slow = pair_that_makes(config.beta_slow);
  const double begin = std::max(config.truncates ? std::floor(fast) : fast, 0.0);
  const double end = std::min(config.truncates ? std::ceil(slow) : slow, head_size - 1);
  return std::clamp((pair - begin) / (end == begin ? 0.001 : end - begin), 0.0, 1.0);
}

}  // namespace

float RopeConfig::amplitude() const {
  if (scaling == RopeScaling::longrope) return static_cast<float>(attention_factor.value_or(1));
  if (scaling != RopeScaling::yarn) return 1;
  return static_cast<float>(attention_factor.value_or(1 + 0.1 * std::log(std::max(factor, 1.0))));
}

std::vector<float> RopeConfig::frequencies(int64_t head_size) const {
  if (head_size < 2 || head_size % 2 != 0) fail("RoPE needs an even head size, not {}", head_size);
  std::vector<float> result(head_size / 2);
  if (!divisors.empty() && divisors.size() != result.size()) {
    fail("RoPE has {} frequencies and {} divisors for them", result.size(), divisors.size());
  }
  const auto size = static_cast<double>(head_size);
  for (size_t i = 0; i < result.size(); ++i) {
    const auto pair = static_cast<double>(i);
    const double plain = std::pow(theta, -2 * pair / size);
    double share = scaling == RopeScaling::linear ? 1 : 0;
    if (scaling == RopeScaling::llama3) share = llama3_share(*this, plain);
    if (scaling == RopeScaling::yarn) share = yarn_share(*this, pair, size);
    const double scaled = plain * (1 - share + share / factor);
    result[i] = static_cast<float>(divisors.empty() ? scaled : scaled / divisors[i]);
    if (!(result[i] > 0 && result[i] < 4)) {
      fail("RoPE's settings give a frequency of {}; it must lie between 0 and 4", result[i]);
    }
  }
  return result;
}

}  // namespace ingot
