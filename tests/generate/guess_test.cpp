#include <gmock/gmock.h>

#include <cmath>

#include "generate/payoff.h"
#include "ingot/engine.h"
#include "ingot/ops.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/mixed_models.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using Ids = std::vector<int32_t>;

/// The same model with noise on its matrices, as a draft that is often right.
Model blurred(const Model& model, float deviation) {
  const ParameterSource noise = ParameterSource::random(model.device(), 7);
  const ParameterSource source([&](const std::string& name, const Shape& shape, Initial) {
    const Tensor x = std::ranges::find(model.named_parameters(), name, &NamedTensor::name)->tensor;
    return shape.size() == 2 ? x.detach() + noise.get(name, shape, {0, deviation}).tensor.detach()
                             : x.detach();
  });
  return {model.config(), source};
}

std::vector<Ids> replies_of(Engine& engine, int count) {
  std::vector<Ids> replies(count);
  for (int i = 0; i < count; ++i) {
    engine.submit(random_ids(1 + 37 * i % 90, i % 2),
                  {.max_tokens = 30,
                   .sampling = {.temperature = static_cast<float>(i % 3) * 0.6F,
                                .top_k = i % 2 * 8,
                                .seed = static_cast<uint64_t>(i),
                                .repetition_penalty = i == 4 ? 1.2F : 1},
                   .ignore_end = true},
                  [&, i](const Generation& result) { replies[i] = result.ids; });
    if (i % 2 == 0) engine.step();
  }
  while (engine.step()) {
  }
  return replies;
}

class Guessing : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Guessing);

TEST_P(Guessing, ADraftOfAnyKindOfStateChangesNoReply) {
  const int count = device().info().is_software ? 3 : 8;
  for (const char* family : {"gemma3_text", "qwen3_5_text"}) {
    const Model model = held_model(device(), mixed_config(family, 128));
    Engine plain(model, std::nullopt, {.sequences = 3});
    const std::vector<Ids> expected = replies_of(plain, count);

    // A draft that is the model itself is never wrong, which shows that its state is right.
    Engine perfect(model, std::nullopt, {.sequences = 3, .step_tokens = 32, .draft = model});
    EXPECT_EQ(replies_of(perfect, count), expected) << family;
    EXPECT_GT(perfect.status().guesses, 20) << family;
    EXPECT_EQ(perfect.status().right_guesses, perfect.status().guesses) << family;

    Engine cramped(
        model, std::nullopt,
        {.sequences = 3, .cache_tokens = 176, .speculate = 3, .draft = blurred(model, 0.05F)});
    EXPECT_EQ(replies_of(cramped, count), expected) << family;
    EXPECT_GT(cramped.status().right_guesses, 0) << family;
    EXPECT_LT(cramped.status().right_guesses, cramped.status().guesses) << family;
  }
}

TEST_P(Guessing, AMultiTokenHeadAndWarmingUpChangeNoReply) {
  ModelConfig config = mixed_config("qwen3_5_text", 128);
  config.extras.has_multi_token_head = true;
  const Model with_head = held_model(device(), config);
  config.extras.has_multi_token_head = false;
  const Model model(
      config, ParameterSource([&](const std::string& name, const Shape&, Initial) {
        return std::ranges::find(with_head.named_parameters(), name, &NamedTensor::name)->tensor;
      }));
  Engine plain(model, std::nullopt, {.sequences = 2});
  Engine guessing(with_head, std::nullopt, {.sequences = 2, .step_tokens = 32});
  guessing.warm_up();
  EXPECT_EQ(replies_of(guessing, 3), replies_of(plain, 3));
  EXPECT_GT(guessing.status().guesses, 0);
}

// The second and third tokens are where guesses are checked. Their joint counts over many seeds are
// compared with what the model's logits alone give.
TEST(Guesses, LeaveTheModelsOwnDistribution) {
  const Model model = small_model(shared_device("cpu"), small_config("qwen3"));
  const int64_t size = model.config().vocabulary_size;
  const Ids prompt{3, 1, 4};
  constexpr float temperature = 0.9F;
  const auto probabilities = [&](const Ids& reply) {
    Ids ids = prompt;
    ids.insert(ids.end(), reply.begin(), reply.end());
    const std::vector<float> logits = logits_of(model, ids);
    std::vector<double> shares;
    double total = 0;
    for (const float logit : std::span(logits).last(size))
      total += shares.emplace_back(std::exp(logit / temperature));
    for (double& share : shares) share /= total;
    return shares;
  };
  std::vector<double> expected(size * size);
  const std::vector<double> firsts = probabilities({});
  for (int32_t first = 0; first < size; ++first) {
    const std::vector<double> seconds = probabilities({first});
    for (int32_t second = 0; second < size; ++second) {
      const std::vector<double> thirds = probabilities({first, second});
      for (int32_t third = 0; third < size; ++third)
        expected[second * size + third] += firsts[first] * seconds[second] * thirds[third];
    }
  }

  constexpr int reply_count = 12'000;
  constexpr int batch = 60;
  const Model draft = blurred(model, 0.15F);
  std::vector<int> counts(expected.size());
  EngineStatus totals;
  // An engine this young is still guessing.
  for (uint64_t seed = 0; seed < reply_count;) {
    Engine engine(model, std::nullopt, {.sequences = batch, .draft = draft});
    for (int i = 0; i < batch; ++i) {
      engine.submit(prompt,
                    {.max_tokens = 4,
                     .sampling = {.temperature = temperature, .seed = seed++},
                     .ignore_end = true},
                    [&](const Generation& it) { ++counts[it.ids[1] * size + it.ids[2]]; });
    }
    while (engine.step()) {
    }
    totals.guesses += engine.status().guesses;
    totals.right_guesses += engine.status().right_guesses;
  }
  EXPECT_GT(totals.right_guesses, reply_count / 5);
  EXPECT_GT(totals.guesses - totals.right_guesses, reply_count / 5);

  // Pearson's statistic, with the rare pairs as one, within four of its standard deviations.
  double statistic = 0;
  double cell_count = 0;
  double rare_expected = 0;
  double rare_count = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double mean = expected[i] * reply_count;
    if (mean < 5) {
      rare_expected += mean;
      rare_count += counts[i];
      continue;
    }
    statistic += std::pow(counts[i] - mean, 2) / mean;
    ++cell_count;
  }
  statistic += std::pow(rare_count - rare_expected, 2) / std::max(rare_expected, 1.0);
  EXPECT_GT(cell_count, 50);
  EXPECT_LT(statistic, cell_count + 4 * std::sqrt(2 * cell_count));
}

TEST(Guesses, RestWhileTheyDoNotPayAndReturnWhenTheyDo) {
  Payoff payoff;
  // A guessing step takes twice as long as a plain one.
  const auto share_guessed = [&](int64_t reply_count, int64_t tokens_when_guessing) {
    int guessed = 0;
    for (int step = 0; step < 4000; ++step) {
      const bool guesses = payoff.should_guess();
      guessed += guesses ? 1 : 0;
      const double pause = step % 50 == 0 ? 100 : 0;
      payoff.add_step((guesses ? 2 : 1) + pause, reply_count,
                      reply_count * (guesses ? tokens_when_guessing : 1));
    }
    return guessed / 4000.0;
  };
  EXPECT_GT(share_guessed(1, 3), 0.97);
  EXPECT_LT(share_guessed(32, 1), 0.05);
  EXPECT_GT(share_guessed(1, 3), 0.97);
  EXPECT_LT(share_guessed(1, 1), 0.3);
}

TEST(Guesses, NeedTheDraftOnTheSameDevice) {
  const Model model = small_model(shared_device("cpu"));
  EXPECT_THAT(
      error_from([&] { Engine(model, std::nullopt, {.draft = small_model(Device::open("cpu"))}); }),
      ::testing::HasSubstr("the model's own Device"));
}

}  // namespace
}  // namespace ingot::testing
