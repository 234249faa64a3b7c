#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

TEST(TextData, BatchesAreShiftedWindowsOfTheTrainingPartAlone) {
  std::vector<int32_t> ids(100);
  std::iota(ids.begin(), ids.end(), 0);
  const TextData data("counting", ids);
  EXPECT_EQ(data.validation().read(0, 1).front(), 90);

  const Batch batch = data.batch(1, 7, 2000, 8);
  for (size_t index = 0; index < batch.inputs.size(); ++index) {
    ASSERT_EQ(batch.targets[index], batch.inputs[index] + 1);
  }
  EXPECT_EQ(std::ranges::min(batch.inputs), 0);
  EXPECT_EQ(std::ranges::max(batch.targets), 89);
  EXPECT_EQ(data.batch(1, 7, 2000, 8).inputs, batch.inputs);
  EXPECT_NE(data.batch(1, 8, 2000, 8).inputs, batch.inputs);
  EXPECT_NE(data.batch(2, 7, 2000, 8).inputs, batch.inputs);
}

TEST(TextData, TooLittleTextSaysHowMuchIsNeeded) {
  const auto error_for = [](int count) {
    return error_from([&] { TextData("notes.txt", random_ids(count)).batch(0, 0, 1, 64); });
  };
  EXPECT_THAT(error_for(10),
              HasSubstr("notes.txt has 10 tokens; a context of 64 needs at least 65"));
  EXPECT_THAT(error_for(70), HasSubstr("70 tokens, 63 after holding out a tenth"));
}

class Step : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Step);

TEST_P(Step, ReplayingEqualsRunningEagerly) {
  const StepOptions options{.batch = 3, .context = 24, .dropout = 0.2F};
  const TextData data("random", random_ids(500));
  const Model replayed = small_model(device());
  TrainingStep step(replayed, options);

  const Model eager = small_model(device());
  AdamW optimizer(eager.parameters(),
                  {.beta2 = 0.99F, .weight_decay = 0.1F, .max_gradient_norm = 1});
  const Random random(device(), options.seed);
  std::vector<float> losses;
  for (int index = 0; index < 3; ++index) {
    const Batch batch = data.batch(0, index, 3, 24);
    const float rate = 0.01F / static_cast<float>(index + 1);
    step.run(batch, rate);
    const Tensor loss = eager.loss(Tensor::from_ids(device(), {3, 24}, batch.inputs),
                                   Tensor::from_ids(device(), {3, 24}, batch.targets),
                                   {.dropout = 0.2F, .key = random.next()});
    loss.backward();
    optimizer.set_learning_rate(rate);
    optimizer.step();
    losses.push_back(loss.item());
  }
  const std::vector<StepResult> results = step.take_results();
  ASSERT_EQ(results.size(), 3);
  for (int index = 0; index < 3; ++index) EXPECT_EQ(results[index].loss, losses[index]);
  EXPECT_EQ(all_parameters(replayed), all_parameters(eager));
}

TEST_P(Step, OneTokenAtLoss4WithThreeAtLoss2Gives2Point5) {
  // With every other parameter zero, the logits are the first column of the token embedding.
  ModelConfig config = small_config();
  config.vocabulary_size = 3;
  std::vector<float> table(3 * config.width);
  table[0] = -4;
  table[config.width] = -2;
  table[2 * config.width] = std::log(1 - std::exp(-4.0F) - std::exp(-2.0F));
  const ParameterSource source([&](const std::string& name, const Shape& shape, Initial) {
    std::vector<float> values =
        name == "tokens.weight" ? table : std::vector<float>(element_count(shape));
    if (name == "final_norm.bias") values[0] = 1;
    return Tensor::from_floats(device(), shape, values).require_grad();
  });

  TrainingStep step(Model(config, source), {.batch = 1, .context = 3, .accumulate = 2});
  step.run({{0, 0, 0, 0, 0, 0}, {0, ignored_target, ignored_target, 1, 1, 1}}, 0);
  EXPECT_NEAR(step.take_results().front().loss, 2.5, 1e-5);
}

TEST_P(Step, AccumulationGivesTheUpdateOfOneLargeBatch) {
  Batch batch{random_ids(6 * 24, 1), random_ids(6 * 24, 2)};
  std::fill_n(batch.targets.begin(), 70, ignored_target);
  const auto update = [&](int64_t accumulate) {
    const Model model = small_model(device());
    std::vector<float> change = all_parameters(model);
    TrainingStep(model, {.batch = 6 / accumulate,
                         .context = 24,
                         .accumulate = accumulate,
                         .optimizer = OptimizerKind::sgd,
                         .weight_decay = 0,
                         .max_gradient_norm = 0})
        .run(batch, 1);
    std::ranges::transform(all_parameters(model), change, change.begin(), std::minus());
    return change;
  };
  EXPECT_LT(relative_error(update(3), update(1)), 1e-5);
}

TEST_P(Step, EvaluationScoresEveryTokenOnce) {
  const Model model = small_model(device());
  const std::vector<int32_t> ids = random_ids(5 * 24 + 8);
  double loss = 0;
  double correct = 0;
  for (size_t target = 1; target < ids.size(); target += 24) {
    const size_t count = std::min<size_t>(24, ids.size() - target);
    const std::vector<float> logits = logits_of(model, std::span(ids).subspan(target - 1, count));
    for (size_t row = 0; row < count; ++row) {
      const auto scores = std::span(logits).subspan(row * 27, 27);
      double total = 0;
      for (const float score : scores) total += std::exp(score);
      loss += std::log(total) - scores[ids[target + row]];
      correct += std::ranges::max_element(scores) - scores.begin() == ids[target + row] ? 1 : 0;
    }
  }

  const Evaluator evaluate(model, 4, 24);
  const Evaluation result = evaluate(ids);
  EXPECT_EQ(result.tokens, 127);
  EXPECT_NEAR(result.loss, loss / 127, 1e-5);
  EXPECT_DOUBLE_EQ(result.accuracy, correct / 127);
  EXPECT_EQ(evaluate(ids, 50).tokens, 48);
}

TEST(StepInput, AnIdOutsideTheVocabularyIsNamed) {
  TrainingStep step(small_model(Device::open("cpu")), {.batch = 1, .context = 2});
  EXPECT_THAT(error_from([&] { step.run({{1, 27}, {1, 2}}, 0); }),
              HasSubstr("token id 27 is outside"));
  EXPECT_THAT(error_from([&] { step.run({{1, 2}, {-3, 2}}, 0); }),
              HasSubstr("token id -3 is outside"));
}

}  // namespace
}  // namespace ingot::testing
