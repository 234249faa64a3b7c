#include "ingot/examples.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "ingot/ops.h"

namespace ingot::testing {
namespace {

constexpr int32_t id_spacing = 1000;

/// Id i of example n is (n + 1) * id_spacing + i. Odd ones are scored, and so is the last.
std::vector<Example> numbered_examples(int count, int longest, std::mt19937& random) {
  std::vector<Example> examples(count);
  for (int n = 0; n < count; ++n) {
    const auto size = static_cast<int>(2 + random() % (longest - 1));
    for (int i = 0; i < size; ++i) {
      examples[n].ids.push_back((n + 1) * id_spacing + i);
      examples[n].is_scored.push_back(i % 2 == 1 || i == size - 1);
    }
  }
  return examples;
}

TEST(PackedExamples, AnEpochAndTheHeldOutRowsHoldEachExampleOnceAndWhole) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const auto context = static_cast<int>(1 + random() % 40);
    const auto examples =
        numbered_examples(static_cast<int>(2 + random() % 60), context + 1, random);
    const PackedExamples data("examples", examples, context);
    EXPECT_EQ(data.counts().truncated, 0);
    Batch all = data.batch(trial, /*step=*/3, data.counts().rows, context);
    const ScoredRows held_out = data.validation_rows(context);
    for (int64_t row = 0; row < held_out.count; ++row) held_out.append(row, all);

    std::map<int32_t, size_t> places;
    for (size_t i = 0; i < all.inputs.size(); ++i) {
      const int32_t id = all.inputs[i];
      const int32_t position = all.positions[i];
      ASSERT_EQ(position, id % id_spacing);
      ASSERT_TRUE(position == 0 || (i % context > 0 && all.inputs[i - 1] == id - 1));
      const bool is_scored = id > 0 && examples[id / id_spacing - 1].is_scored[position + 1];
      ASSERT_EQ(all.targets[i], is_scored ? id + 1 : ignored_target);
      ++places[id / id_spacing];
    }
    for (const Example& example : examples) {
      ASSERT_EQ(places[example.ids[0] / id_spacing], example.ids.size() - 1);
    }
  }
}

TEST(PackedExamples, RowsAreFullAndEachEpochHasItsOwnOrder) {
  std::mt19937 random(2);
  const PackedExamples data("examples", numbered_examples(500, 30, random), 64);
  const Batch first = data.batch(1, 0, data.counts().rows, 64);
  EXPECT_LT(std::ranges::count(first.inputs, 0), std::ssize(first.inputs) / 50);
  EXPECT_NE(first.inputs, data.batch(1, 1, data.counts().rows, 64).inputs);
}

}  // namespace
}  // namespace ingot::testing
