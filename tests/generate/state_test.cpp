// Generation with windows, recurrences and experts, against one pass over the whole text.

#include <gmock/gmock.h>

#include <random>

#include "ingot/engine.h"
#include "support/devices.h"
#include "support/mixed_models.h"
#include "support/one_pass.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using Ids = std::vector<int32_t>;

class States : public DeviceTest {
 protected:
  static std::vector<const char*> families() {
    std::vector<const char*> all(mixed_families.begin(), mixed_families.end());
    if (!device().info().is_software)
      all.insert(all.end(), related_families.begin(), related_families.end());
    return all;
  }
};
INSTANTIATE_ON_DEVICES(States);

TEST_P(States, AnyWayOfReadingGivesTheLogitsOfOnePass) {
  for (const char* family : families()) {
    EXPECT_LT(error_of_pieces(held_model(device({.check_memory = true}), mixed_config(family, 150)),
                              {1, 1, 2, 70, 1, 7, 30, 1}),
              1e-5)
        << family;
  }
}

TEST_P(States, SixteenBitsStayClose) {
  const DType dtype = device().info().supports(DType::bf16) ? DType::bf16 : DType::f16;
  for (const char* family :
       {"qwen3_5_moe_text", "gemma3_text", "gpt_oss", "nemotron_h", "deepseek_v3", "gemma4_text"}) {
    ModelConfig config = mixed_config(family, 150);
    // With all of them chosen, rounding cannot send a token to other experts.
    config.extras.chosen_expert_count = config.extras.expert_count;
    EXPECT_LT(error_of_pieces(held_model(device(), config, dtype), {70, 1, 30, 1}),
              dtype == DType::bf16 ? 3e-2 : 4e-3)
        << family;
  }
}

TEST_P(States, RepliesInABatchHaveTheScoresOfEachAlone) {
  const int job_count = device().info().is_software ? 5 : 30;
  // The budget cuts prompts, and gives the window a pool of its own. The third has too little
  // cache.
  std::vector<std::pair<const char*, EngineOptions>> cases{
      {"qwen3_5_moe_text", {.sequences = 5, .step_tokens = 150}},
      {"gemma3_text", {.sequences = 3, .speculate = 3, .step_tokens = 90}},
      {"qwen3_5_text", {.sequences = 4, .cache_tokens = 304, .speculate = 2}}};
  for (const char* family : families()) {
    if (!device().info().is_software)
      cases.push_back({family, {.sequences = 4, .speculate = 2, .step_tokens = 120}});
  }
  for (const auto& [family, options] : cases) {
    SCOPED_TRACE(family);
    const ModelConfig config = mixed_config(family, 240);
    Engine engine(held_model(device(), config), std::nullopt, options);
    const Model reference = small_model(shared_device("cpu"), config);
    std::mt19937 random(options.sequences);
    int done_count = 0;
    for (int job = 0; job < job_count; ++job) {
      Ids prompt = random_ids(random() % 190, random() % 2);
      std::ranges::copy(random_ids(1 + random() % 9, random()), back_inserter(prompt));
      const GenerateOptions wishes{
          .max_tokens =
              1 + static_cast<int64_t>(random() % (device().info().is_software ? 12 : 36)),
          .sampling = {.temperature = static_cast<float>(job % 2), .seed = random()},
          .log_probabilities = 0};
      engine.submit(prompt, wishes, [&, prompt](const Generation& reply) {
        expect_scores_of_one_pass(reference, prompt, reply);
        ++done_count;
      });
      if (job % 3 == 0) engine.step();
    }
    while (engine.step()) {
    }
    EXPECT_EQ(done_count, job_count);
    EXPECT_EQ(engine.status().free_cache_tokens, engine.options().cache_tokens);
  }
}

class Reuse : public ::testing::Test {
 protected:
  int64_t reused_for(const Ids& prompt) {
    reply = engine.generate(
        prompt, {.max_tokens = 30, .sampling = {.temperature = 0}, .log_probabilities = 0});
    expect_scores_of_one_pass(model, prompt, reply);
    return reply.reused_tokens;
  }

  static Ids joined(Ids first, const Ids& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  Model model = small_model(shared_device("cpu"), mixed_config("qwen3_5_text", 400));
  Engine engine{model, std::nullopt};
  Generation reply;
};

TEST_F(Reuse, ARecurrenceResumesAfterAPromptOrAReply) {
  const Ids prompt = random_ids(40);
  EXPECT_EQ(reused_for(prompt), 0);
  EXPECT_EQ(reused_for(joined(joined(prompt, reply.ids), {1, 2, 3})), 64);
  EXPECT_EQ(reused_for(prompt), 32);
}

TEST_F(Reuse, ARecurrenceResumesWhereTwoPromptsParted) {
  const Ids system = random_ids(100);
  EXPECT_EQ(reused_for(joined(system, random_ids(50, 2))), 0);
  EXPECT_EQ(reused_for(joined(system, random_ids(50, 3))), 0);
  EXPECT_EQ(reused_for(joined(system, random_ids(50, 4))), 96);
}

TEST(Passes, PromptsShareOneAndEqualOnesAreReadOnce) {
  const Model model = small_model(shared_device("cpu"), mixed_config("gemma3_text", 400));
  Engine engine(model, std::nullopt, {.sequences = 5});
  std::vector<int64_t> reused;
  for (const uint32_t seed : {1, 2, 3, 4, 4}) {
    engine.submit(random_ids(100, seed), {.max_tokens = 1},
                  [&](const Generation& it) { reused.push_back(it.reused_tokens); });
  }
  while (engine.step()) {
  }
  EXPECT_THAT(reused, ::testing::ElementsAre(0, 0, 0, 0, 96));
  EXPECT_EQ(engine.status().steps, 2);
}

}  // namespace
}  // namespace ingot::testing
