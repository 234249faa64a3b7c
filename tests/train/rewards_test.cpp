#include <gmock/gmock.h>

#include "ingot/reinforce.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<double> scores_of(const Reward& reward, const std::string& answer,
                              const std::vector<std::string>& replies) {
  const Prompt prompt{.record = "{}", .answer = answer};
  std::vector<Attempt> attempts;
  attempts.reserve(replies.size());
  for (const std::string& reply : replies) attempts.push_back({prompt, reply});
  return reward(attempts);
}

TEST(Rewards, ExactTakesWhatFollowsTheReasoning) {
  EXPECT_THAT(
      scores_of(exact_reward(), "12 ", {" 12\n", "<think>7</think> 12", "12.", "12</think>", ""}),
      ElementsAre(1, 1, 0, 0, 0));
}

TEST(Rewards, APatternsLastGroupMustBeTheAnswer) {
  const std::vector<std::string> replies{"#### 7, no: #### 12", "#### 12, no: #### 7", "12"};
  for (const char* answer : {"12", "5 and 7 make 12.\n#### 12"})
    EXPECT_THAT(scores_of(pattern_reward(R"(#### (\d+))"), answer, replies), ElementsAre(1, 0, 0));
  EXPECT_THAT(scores_of(pattern_reward(R"(#### \d+)"), "", replies), ElementsAre(1, 1, 0));
}

TEST(Rewards, ASchemaIsCheckedWholeOrRefused) {
  const Tokenizer tokenizer = Tokenizer::from_characters(R"({"n": 0123.x})");
  const Reward reward = schema_reward(
      R"({"type": "object", "properties": {"n": {"type": "integer", "maximum": 20}}, "required": ["n"]})",
      tokenizer);
  EXPECT_THAT(scores_of(reward, "",
                        {R"({"n": 12})", R"( {"n":3})", R"({"n": 21})", R"({"n": 1)", "{}", "é"}),
              ElementsAre(1, 1, 0, 0, 0, 0));
  EXPECT_THAT(
      error_from([&] { schema_reward(R"({"type": "array", "uniqueItems": true})", tokenizer); }),
      HasSubstr("uniqueItems"));
}

}  // namespace
}  // namespace ingot::testing
