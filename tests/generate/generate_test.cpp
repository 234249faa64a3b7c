#include "ingot/generate.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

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
  options = {.max_tokens = 60, .sampling = {.temperature = 0}, .context_shift = true};
  std::vector<int32_t> window = tokenizer.encode("abc");
  const Generation result = generate(model, tokenizer, "abc", options);
  ASSERT_EQ(result.ids.size(), 60);
  for (const int32_t id : result.ids) {
    if (window.size() > 24) window.erase(window.begin(), window.end() - 12);
    const std::vector<float> logits = logits_of(model, window);
    const auto last = std::span(logits).last(27);
    window.push_back(static_cast<int32_t>(std::ranges::max_element(last) - last.begin()));
    ASSERT_EQ(id, window.back());
  }
}

TEST_F(Generate, EachTokenIsScoredByTheModelsOwnDistribution) {
  options.log_probabilities = 2;
  options.sampling.temperature = 3;
  const Generation result = generate(model, tokenizer, "abc", options);
  std::vector<int32_t> ids = tokenizer.encode("abc" + result.text);
  const std::vector<float> expected =
      log_softmax(Tensor::from_floats(device, {23, 27}, logits_of(model, ids))).to_floats();
  ASSERT_EQ(result.scores.size(), 20);
  for (size_t i = 0; i < 20; ++i) {
    const auto row = std::span(expected).subspan((i + 2) * 27, 27);
    const auto& [chosen, likeliest] = result.scores[i];
    EXPECT_NEAR(chosen.log_probability, row[result.ids[i]], 1e-4);
    ASSERT_EQ(likeliest.size(), 2);
    EXPECT_EQ(row[likeliest[0].id], std::ranges::max(row));
    EXPECT_NEAR(likeliest[1].log_probability, row[likeliest[1].id], 1e-4);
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
  options = {.max_tokens = 100, .sampling = {.temperature = 100}, .context_shift = true};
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
  EXPECT_EQ(generate(model, tokenizer, std::string(24, 'a'), options).ids.size(), 1);
  EXPECT_THAT(error_from([&] { generate(model, tokenizer, std::string(25, 'a'), options); }),
              HasSubstr("25 tokens and the model's context is 24"));
}

}  // namespace
}  // namespace ingot::testing
