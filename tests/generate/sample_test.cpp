#include "ops/sample/sample.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "ingot/ops.h"
#include "support/devices.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

struct Sampler {
  Device device;
  std::vector<float> logits;
  Tensor counts = zeros(device, {1, std::ssize(logits)}, DType::i32);
  Tensor masks = zeros(device, {1, (std::ssize(logits) + 31) / 32}, DType::i32);

  /// Draws 0 up to `count`, as the rows of one launch.
  std::vector<int32_t> draw(Draw settings, int64_t count) const {
    settings.is_wanted = 1;
    std::vector<Draw> draws(count, settings);
    for (uint32_t i = 0; i < count; ++i) draws[i].number = i;
    const Tensor row = Tensor::from_floats(device, {std::ssize(logits)}, logits);
    const Tensor tokens = Tensor::empty(device, {count}, DType::i32);
    sample_tokens(broadcast_to(row, {count, row.size(0)}),
                  {Tensor::from_bytes(device, {count, draw_words}, DType::i32,
                                      std::as_bytes(std::span(draws))),
                   counts, masks, tokens});
    return tokens.to_ids();
  }
};

class Sampling : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Sampling);

TEST(SamplingOnTheCpu, DrawsInProportionToWhatTheFiltersKeep) {
  constexpr int draw_count = 20'000;
  Sampler sampler{shared_device("cpu"), {0.1F, 0.4F, 0, 0.3F, 0.2F}};
  for (float& logit : sampler.logits) logit = std::log(logit) + 50;
  const std::vector<std::pair<Draw, std::vector<double>>> cases{
      {{}, {1, 4, 0, 3, 2}},
      {{.temperature = 0}, {0, 1, 0, 0, 0}},
      {{.temperature = 1e-30F}, {0, 1, 0, 0, 0}},
      {{.temperature = 0.5F}, {1, 16, 0, 9, 4}},
      {{.top_k = 2}, {0, 4, 0, 3, 0}},
      {{.top_k = 99}, {1, 4, 0, 3, 2}},
      {{.top_p = 0.75F}, {0, 4, 0, 3, 2}},
      {{.top_p = 0}, {0, 1, 0, 0, 0}},
      {{.min_p = 0.6F}, {0, 4, 0, 3, 0}},
      {{.top_k = 3, .top_p = 0.75F}, {0, 4, 0, 3, 0}},
  };
  for (const auto& [settings, weights] : cases) {
    const std::vector<int32_t> tokens = sampler.draw(settings, draw_count);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int32_t id = 0; id < std::ssize(weights); ++id) {
      // Four standard errors at most.
      EXPECT_NEAR(static_cast<double>(std::ranges::count(tokens, id)) / draw_count,
                  weights[id] / total, weights[id] > 0 ? 0.015 : 0);
    }
  }
}

TEST_P(Sampling, DrawsWhatTheCpuDraws) {
  std::mt19937 random(1);
  std::vector<float> logits(20'011);
  for (float& logit : logits) logit = std::normal_distribution<float>(0, 2)(random);
  logits[7] = -std::numeric_limits<float>::infinity();
  const Sampler tested{device({.check_memory = true}), logits};
  const Sampler reference{shared_device("cpu"), logits};
  for (const Draw& settings : std::vector<Draw>{{.seed_low = 5, .seed_high = 9},
                                                {.temperature = 0},
                                                {.top_k = 1},
                                                {.top_k = 40, .temperature = 5},
                                                {.top_k = 30'000, .temperature = 1e6F},
                                                {.top_p = 0.3F},
                                                {.top_p = 0},
                                                {.min_p = 0.2F},
                                                {.top_k = 20, .top_p = 0.5F, .min_p = 0.05F}}) {
    EXPECT_EQ(tested.draw(settings, 16), reference.draw(settings, 16))
        << settings.top_k << " " << settings.temperature << " " << settings.top_p;
  }
}

TEST_P(Sampling, PenaltiesFollowTheCounts) {
  const auto three_draws = [&](Draw settings, const std::vector<int32_t>& counts) {
    const Sampler sampler{device(), {3, 2, 1.2F, -1}};
    sampler.counts.write_ids(counts);
    settings.is_penalised = 1;
    settings.temperature = 0;
    std::vector<int32_t> tokens(3);
    for (int32_t& token : tokens) token = sampler.draw(settings, 1)[0];
    return tokens;
  };
  EXPECT_THAT(three_draws({.repetition_penalty = 2}, {1, 0, 0, 0}), ElementsAre(1, 0, 0));
  EXPECT_THAT(three_draws({.frequency_penalty = 0.6F}, {1, 0, 0, 0}), ElementsAre(0, 0, 1));
  EXPECT_THAT(three_draws({.presence_penalty = 2}, {0, 0, 0, 0}), ElementsAre(0, 1, 2));
  EXPECT_THAT(three_draws({.frequency_penalty = 0.6F},
                          {1 + bias_in_count(-100), 0, 0, bias_in_count(3.75F)}),
              ElementsAre(3, 3, 1));
}

TEST_P(Sampling, AMaskHidesTokensWhateverTheyHold) {
  Sampler sampler{device(), std::vector<float>(70, std::numeric_limits<float>::quiet_NaN())};
  EXPECT_THAT(sampler.draw({}, 2), Each(-1));
  sampler.logits[37] = -5;
  EXPECT_THAT(sampler.draw({.temperature = 0}, 2), Each(-1));
  EXPECT_THAT(sampler.draw({.is_masked = 1}, 2), Each(-1));
  sampler.masks.write_ids(std::array{0, 1 << 5, 0});
  EXPECT_THAT(sampler.draw({.is_masked = 1, .temperature = 1e9F}, 8), Each(37));
}

}  // namespace
}  // namespace ingot::testing
