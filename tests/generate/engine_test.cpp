#include "ingot/engine.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "generate/pace.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;
using Ids = std::vector<int32_t>;

Model model_of(const Device& device, std::string_view family) {
  ModelConfig config = small_config(family);
  config.context = 160;
  return small_model(device, config);
}

struct Job {
  Ids prompt;
  GenerateOptions options;
};

/// Prompts of many lengths that share their starts. Some replies outgrow the context.
std::vector<Job> random_jobs(uint32_t seed, int count) {
  std::mt19937 random(seed);
  std::vector<Job> jobs;
  for (int i = 0; i < count; ++i) {
    Job job{random_ids(random() % 150, random() % 2)};
    std::ranges::copy(random_ids(1 + random() % 9, random()), back_inserter(job.prompt));
    job.options.max_tokens = static_cast<int64_t>(random() % 40);
    job.options.sampling = {.temperature = static_cast<float>(random() % 2),
                            .top_k = 5,
                            .seed = random(),
                            .repetition_penalty = i % 3 == 0 ? 1.3F : 1};
    job.options.end_tokens = {static_cast<int32_t>(random() % 27)};
    job.options.context_shift = i % 2 == 0;
    jobs.push_back(job);
  }
  return jobs;
}

TEST(Pace, ABrowserThatPollsGetsManyStepsForEachWaitAndASlowGpuFew) {
  const auto settled_count = [](double poll_seconds, double step_seconds) {
    Pace pace(0, true);
    for (int wait = 0; wait < 20; ++wait) {
      const double busy = static_cast<double>(pace.count()) * step_seconds;
      pace.add_wait(std::ceil(busy / poll_seconds) * poll_seconds);
    }
    return pace.count();
  };
  EXPECT_EQ(settled_count(0.1, 0.005), 16);
  EXPECT_EQ(settled_count(0.1, 0.03), 4);
  EXPECT_EQ(settled_count(0.001, 0.01), 1);
  EXPECT_EQ(settled_count(0.001, 0.5), 1);
}

class Batching : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Batching);

TEST_P(Batching, RepliesAreThoseOfEachAloneOnTheCpu) {
  const int job_count = device().info().is_software ? 8 : 40;
  // The second has too little cache for all, so that replies give way and prefixes are forgotten.
  for (const auto& [family, options] : std::vector<std::pair<const char*, EngineOptions>>{
           {"qwen3", {.sequences = 12}},
           {"lfm2", {.sequences = 4, .cache_tokens = 208}},
           {"lfm2", {.sequences = 5, .cache_tokens = 256, .steps_per_wait = 6}},
           {"lfm2", {.sequences = 3, .cache_tokens = 304, .speculate = 3}}}) {
    const std::vector<Job> jobs = random_jobs(options.sequences, job_count);
    Engine engine(model_of(device(), family), std::nullopt, options);
    const int64_t cache_tokens = engine.status().free_cache_tokens;
    std::vector<Generation> results(jobs.size());
    for (size_t i = 0; i < jobs.size(); ++i) {
      engine.submit(jobs[i].prompt, jobs[i].options,
                    [&, i](Generation it) { results[i] = std::move(it); });
      if (i % 3 == 0) engine.step();
    }
    while (engine.step()) {
    }
    EXPECT_EQ(engine.status().free_cache_tokens, cache_tokens);

    const Model reference = model_of(shared_device("cpu"), family);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Generation alone =
          Engine(reference, std::nullopt).generate(jobs[i].prompt, jobs[i].options);
      EXPECT_EQ(results[i].ids, alone.ids) << family << " " << i;
      EXPECT_EQ(results[i].stop_reason, alone.stop_reason);
    }
  }
}

TEST_P(Batching, MasksFollowTheTokensOfPassesThatOverlap) {
  const Tokenizer tokenizer = Tokenizer::from_characters(" abcdefghijklmnopqrstuvwxyz");
  const Grammar grammar = Grammar::from_gbnf(R"(root ::= ([a-m] [n-z] " "){5} "end")");
  const auto options_for = [&](uint64_t seed) {
    GenerateOptions options{.max_tokens = 24, .sampling = {.seed = seed}, .ignore_end = true};
    if (seed != 1) options.grammar = grammar;
    return options;
  };
  Engine engine(model_of(device(), "qwen3"), tokenizer, {.sequences = 3});
  std::vector<std::string> texts(4);
  // One prompt is long, so that a pass that is not captured has masks too.
  const auto prompt_for = [](size_t i) { return random_ids(i == 2 ? 70 : 3, i); };
  for (size_t i = 0; i < texts.size(); ++i) {
    engine.submit(prompt_for(i), options_for(i),
                  [&, i](const Generation& it) { texts[i] = it.text; });
    engine.step();
  }
  while (engine.step()) {
  }
  Engine alone(model_of(shared_device("cpu"), "qwen3"), tokenizer);
  for (size_t i = 0; i < texts.size(); ++i)
    EXPECT_EQ(texts[i], alone.generate(prompt_for(i), options_for(i)).text) << i;
  EXPECT_THAT(texts[2], ::testing::MatchesRegex("([a-m][n-z] ){5}end"));
}

class Engines : public ::testing::Test {
 protected:
  Model model = model_of(shared_device("cpu"), "qwen3");
  GenerateOptions greedy{.max_tokens = 30, .sampling = {.temperature = 0}};
};

TEST_F(Engines, ALaterTurnReusesTheWholePagesOfTheOneBefore) {
  Engine engine(model, std::nullopt);
  Ids text = random_ids(40);
  const Generation first = engine.generate(text, greedy);
  EXPECT_EQ(first.reused_tokens, 0);
  text.insert(text.end(), first.ids.begin(), first.ids.end());
  text.insert(text.end(), {1, 2, 3});
  const Generation second = engine.generate(text, greedy);
  EXPECT_EQ(second.reused_tokens, 64);
  EXPECT_EQ(second.ids, Engine(model, std::nullopt).generate(text, greedy).ids);
}

TEST_F(Engines, GuessesSaveStepsAndChangeNothing) {
  greedy.max_tokens = 120;
  Engine plain(model, std::nullopt);
  Engine guessing(model, std::nullopt, {.speculate = 4});
  EXPECT_EQ(guessing.generate({1, 2}, greedy).ids, plain.generate({1, 2}, greedy).ids);
  EXPECT_EQ(plain.status().steps, 120);
  EXPECT_LT(guessing.status().steps, plain.status().steps);
}

TEST_F(Engines, CancellingFreesThePlaceOfARunningOrAWaitingReply) {
  Engine engine(model, std::nullopt);
  bool is_cancelled = false;
  GenerateOptions doomed = greedy;
  doomed.is_cancelled = [&] { return is_cancelled; };
  std::vector<Generation> results;
  for (const GenerateOptions& options : {doomed, doomed, greedy}) {
    engine.submit({1, 2}, options, [&](Generation it) { results.push_back(std::move(it)); });
  }
  engine.step();
  is_cancelled = true;
  while (engine.step()) {
  }
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].ids.size(), 1);
  EXPECT_EQ(results[1].stop_reason, StopReason::cancelled);
  EXPECT_EQ(results[2].ids.size(), 30);
  EXPECT_EQ(engine.status().free_cache_tokens, 160);
}

TEST_F(Engines, AShareOfTheMemoryGivesTheModelsContextWhereItFits) {
  ModelConfig config = small_config("qwen3");
  config.context = 20'000;
  const Model long_model = small_model(model.device(), config);
  const auto sizes = [&](double share) {
    const Engine engine(long_model, std::nullopt, {.sequences = 3, .memory_share = share});
    return std::pair(engine.options().context, engine.options().cache_tokens);
  };
  EXPECT_THAT(sizes(0), ::testing::Pair(8192, 3 * 8192));
  EXPECT_THAT(sizes(0.9), ::testing::Pair(20'000, 60'000));
  EXPECT_THAT(sizes(1e-9), ::testing::Pair(512, 512));
  EXPECT_THAT(error_from([&] { sizes(1.5); }), HasSubstr("from 0 to 1, not 1.5"));
}

TEST_F(Engines, WhatCannotBeDoneIsNamed) {
  Engine engine(model, std::nullopt, {.context = 8});
  EXPECT_THAT(error_from([&] { engine.generate(random_ids(9), {}); }),
              HasSubstr("9 tokens and the context is 8"));
  EXPECT_THAT(error_from([&] { engine.generate({27}, {}); }), HasSubstr("token id 27"));
  EXPECT_THAT(error_from([&] { engine.generate({1}, {.sampling = {.top_p = 2}}); }),
              HasSubstr("top-p"));
  copy_into(model.parameters().back(), full(model.device(), {}, NAN));
  EXPECT_THAT(error_from([&] { engine.generate({1}, {}); }), HasSubstr("not finite"));
}

}  // namespace
}  // namespace ingot::testing
