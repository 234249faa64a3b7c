#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "ingot/data.h"

namespace ingot::testing {
namespace {

constexpr int64_t context = 4;
constexpr int32_t spacing = 100000;

/// Its ids count up from `number * spacing`.
std::shared_ptr<const TrainingData> counting_text(int32_t number, int64_t row_count) {
  std::vector<int32_t> ids(row_count * context + 1);
  std::iota(ids.begin(), ids.end(), number * spacing);
  return std::make_shared<TextData>("counting", Tokens(ids), Tokens(ids), TextData::Order::epochs);
}

TEST(MixedData, GivesEachSourceItsShareAndNoRowTwiceInAnEpoch) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    std::vector<MixedData::Source> sources;
    double total = 0;
    for (int32_t number = 0; number <= round % 4; ++number)
      total += sources.emplace_back(counting_text(number, 600), 1.0 + random() % 9).weight;
    const MixedData mix(sources);

    std::vector<std::set<int32_t>> starts(sources.size());
    for (int64_t step = 0; step < 100; ++step) {
      const Batch batch = mix.batch(7, step, 6, context);
      EXPECT_THAT(mix.batch(7, step, 6, context, {2, 3}).inputs,
                  ::testing::ElementsAreArray(std::span(batch.inputs).last(2 * context)));
      for (size_t i = 0; i < batch.inputs.size(); i += context)
        ASSERT_TRUE(starts[batch.inputs[i] / spacing].insert(batch.inputs[i]).second);
    }
    for (size_t i = 0; i < sources.size(); ++i)
      EXPECT_NEAR(starts[i].size(), 600 * sources[i].weight / total, 3);
  }
}

TEST(MixedData, ValidatesInTheSameProportionsWhateverTheSizes) {
  const MixedData mix({{counting_text(0, 3), 3}, {counting_text(1, 397), 1}});
  const ScoredRows rows = mix.validation_rows(context);
  Batch batch;
  for (int64_t row = 0; row < rows.count; row += 4) rows.append(row, batch);
  EXPECT_EQ(std::ranges::count_if(batch.inputs, [](int32_t id) { return id < spacing; }),
            3 * std::ssize(batch.inputs) / 4);
}

}  // namespace
}  // namespace ingot::testing
