#include "ingot/generate.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "support/devices.h"
#include "support/errors.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

class Cache : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Cache);

TEST_P(Cache, AnyWayOfReadingGivesTheLogitsOfOnePass) {
  ModelConfig config = small_config();
  config.context = 600;
  const Model model = small_model(device(), config);
  const std::vector<int32_t> ids = random_ids(600);
  const std::vector<float> expected = logits_of(model, ids);

  Sequence sequence(model, 600);
  // The second reading finds the first one's keys in the cache, and the first spans two chunks.
  for (const auto& pieces : {std::vector{590, 1, 1, 7, 1}, std::vector{1, 1, 5, 1, 30, 1}}) {
    sequence.clear();
    for (const int count : pieces) {
      const std::vector<float> logits =
          sequence.append(std::span(ids).subspan(sequence.size(), count));
      const auto row =
          std::span(expected).subspan((sequence.size() - 1) * logits.size(), logits.size());
      EXPECT_LT(relative_error(logits, row), 1e-5) << "after " << sequence.size();
    }
  }
}

/// How often each of the tokens, which have these probabilities, is drawn.
std::vector<double> frequencies(const std::vector<float>& probabilities,
                                const SamplingOptions& options) {
  constexpr int draw_count = 20'000;
  std::vector<float> logits = probabilities;
  for (float& logit : logits) logit = std::log(logit) + 50;
  std::vector<double> shares(logits.size());
  for (int draw = 0; draw < draw_count; ++draw)
    shares[sample(logits, options, draw)] += 1.0 / draw_count;
  return shares;
}

TEST(Sampling, DrawsInProportionToWhatTheFiltersKeep) {
  const std::vector<float> probabilities{0.1F, 0.4F, 0, 0.3F, 0.2F};
  const std::vector<std::pair<SamplingOptions, std::vector<double>>> cases{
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
  for (const auto& [options, weights] : cases) {
    const std::vector<double> shares = frequencies(probabilities, options);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (size_t id = 0; id < weights.size(); ++id) {
      // Four standard errors at most.
      EXPECT_NEAR(shares[id], weights[id] / total, weights[id] > 0 ? 0.015 : 0);
    }
  }
}

TEST(Sampling, RefusesLogitsThatAreNotNumbers) {
  const std::vector logits{1.0F, std::numeric_limits<float>::quiet_NaN()};
  EXPECT_THAT(error_from([&] { sample(logits, {.temperature = 0}, 0); }), HasSubstr("not finite"));
}

class Generate : public ::testing::Test {
 protected:
  Device device = Device::open("cpu");
  Model model = small_model(device);
  Tokenizer tokenizer = Tokenizer::from_characters("\nabcdefghijklmnopqrstuvwxyz");
  GenerateOptions options{.max_tokens = 20, .sampling = {.seed = 3}};
};

TEST_F(Generate, TheSeedDecidesTheTextAndTheStreamCarriesIt) {
  std::string streamed;
  options.on_text = [&](std::string_view text) { streamed += text; };
  const Generation first = generate(model, tokenizer, "abc", options);
  EXPECT_EQ(first.ids.size(), 20);
  EXPECT_EQ(first.text, tokenizer.decode(first.ids));
  EXPECT_EQ(streamed, first.text);
  EXPECT_EQ(generate(model, tokenizer, "abc", options).ids, first.ids);
  options.sampling.seed = 4;
  EXPECT_NE(generate(model, tokenizer, "abc", options).ids, first.ids);
}

TEST_F(Generate, AFullContextIsFollowedByItsSecondHalf) {
  options.max_tokens = 60;
  std::vector<int32_t> window = tokenizer.encode("abc");
  const Generation result = generate(model, tokenizer, "abc", options);
  ASSERT_EQ(result.ids.size(), 60);
  for (size_t draw = 0; draw < result.ids.size(); ++draw) {
    if (window.size() > 24) window.erase(window.begin(), window.end() - 12);
    const std::vector<float> logits = logits_of(model, window);
    window.push_back(sample(std::span(logits).last(27), options.sampling, draw));
    ASSERT_EQ(result.ids[draw], window.back()) << draw;
  }
}

TEST_F(Generate, EndsAtAStopStringOrAnEndToken) {
  const Generation whole = generate(model, tokenizer, "abc", options);
  ModelConfig config = small_config();
  config.end_tokens = {whole.ids[9]};
  const Generation ended = generate(small_model(device, config), tokenizer, "abc", options);
  EXPECT_EQ(ended.stop_reason, StopReason::end_token);
  EXPECT_EQ(ended.text, whole.text.substr(0, whole.text.find(whole.text[9])));

  options.stop = {"never", whole.text.substr(9, 3)};
  const Generation stopped = generate(model, tokenizer, "abc", options);
  EXPECT_EQ(stopped.stop_reason, StopReason::stop_string);
  EXPECT_EQ(stopped.text, whole.text.substr(0, whole.text.find(options.stop[1])));
}

TEST_F(Generate, PaddingOfTheVocabularyIsNeverSampled) {
  options = {.max_tokens = 100, .sampling = {.temperature = 100}};
  EXPECT_THAT(generate(model, Tokenizer::from_characters("abc"), "a", options).ids,
              Each(::testing::Lt(3)));
}

TEST_F(Generate, AnEmptyPromptStartsFromTheBeginTokenOrANewline) {
  EXPECT_EQ(generate(model, tokenizer, "", options).ids,
            generate(model, tokenizer, "\n", options).ids);
  ModelConfig config = small_config();
  config.begin_token = tokenizer.encode("q").front();
  EXPECT_EQ(generate(small_model(device, config), tokenizer, "", options).ids,
            generate(model, tokenizer, "q", options).ids);
}

TEST_F(Generate, APromptMayFillTheContextButNotExceedIt) {
  EXPECT_EQ(generate(model, tokenizer, std::string(24, 'a'), options).ids.size(), 20);
  EXPECT_THAT(error_from([&] { generate(model, tokenizer, std::string(25, 'a'), options); }),
              HasSubstr("25 tokens and the model's context is 24"));
}

}  // namespace
}  // namespace ingot::testing
