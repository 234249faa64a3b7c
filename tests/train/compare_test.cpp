#include "ingot/compare.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

TEST(Compare, AModelIsAtNoDistanceFromItself) {
  const Model model = small_model(Device::open("cpu"));
  const Tokens ids(random_ids(50));
  const Comparison result = compare(model, model, windows_of(ids, 8), 3);
  EXPECT_EQ(result.kl_divergence, 0);
  EXPECT_EQ(result.same_top_token, 1);
  EXPECT_EQ(result.model.tokens, 49);
  EXPECT_NEAR(result.reference.loss, Evaluator(model, 3, 8)(ids).loss, 1e-5);
}

TEST(Compare, RefusesWhatCannotBeCompared) {
  const Model model = small_model(Device::open("cpu"));
  const ScoredRows rows = windows_of(Tokens(random_ids(10)), 8);
  ModelConfig wider = small_config();
  ++wider.vocabulary_size;
  EXPECT_THAT(error_from([&] { compare(model, small_model(model.device(), wider), rows); }),
              HasSubstr("vocabulary has"));
  EXPECT_THAT(error_from([&] { compare(model, small_model(Device::open("cpu")), rows); }),
              HasSubstr("one Device"));
  EXPECT_THAT(error_from([&] { compare(model, model, rows, 0); }), HasSubstr("the batch is 0"));
  EXPECT_THAT(error_from([&] { compare(model, model, {}); }), HasSubstr("no token"));
}

}  // namespace
}  // namespace ingot::testing
