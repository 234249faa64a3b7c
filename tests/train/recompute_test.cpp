#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>

#include "core/arena.h"
#include "core/runtime.h"
#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/mixed_models.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

TEST(Arena, PlacesInUseNeverOverlapAndAllJoinAgain) {
  std::mt19937 random(1);
  Arena arena;
  std::map<size_t, size_t> used;
  const auto give_back = [&](auto place) {
    arena.give_back(place->first, place->second);
    used.erase(place);
  };
  for (int round = 0; round < 2000; ++round) {
    if (random() % 20 < used.size())
      give_back(std::next(used.begin(), static_cast<int>(random() % used.size())));
    const size_t size_bytes = 1 + random() % 100;
    ASSERT_TRUE(used.emplace(arena.take(size_bytes), size_bytes).second);
    size_t end = 0;
    for (const auto& [start, length] : used) ASSERT_LE(std::exchange(end, start + length), start);
    ASSERT_LE(end, arena.size_bytes());
  }
  while (!used.empty()) give_back(used.begin());
  const size_t whole_bytes = arena.size_bytes();
  EXPECT_EQ(arena.take(whole_bytes + 1), 0);
  EXPECT_EQ(arena.size_bytes(), whole_bytes + 1);
}

class Recompute : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Recompute);

TEST_P(Recompute, AGraphBesideATightOneLeavesItsPlacesWhereTheyAre) {
  constexpr int64_t count = 1 << 18;
  const Tensor ones = full(device(), {count}, 1);
  Tensor doubled;
  Tensor total;
  const Graph tight = Graph::capture(device(), [&] {
    device().runtime().pack_tightly();
    doubled = ones + ones;
  });
  tight.replay();
  const Graph beside =
      tight.capture_beside([&] { total = sum(concatenate({doubled, ones, ones}, 0)); });
  beside.replay();
  EXPECT_EQ(total.item(), 4 * count);
  tight.replay();
  EXPECT_THAT(doubled.to_floats(), ::testing::Each(2));
}

TEST_P(Recompute, NoWayOfSavingMemoryChangesTheUpdate) {
  const Batch batch{random_ids(4 * 24, 1), random_ids(4 * 24, 2)};
  for (const ModelConfig& config : {small_config("qwen3"), mixed_config("qwen3_5_moe_text")}) {
    const auto update = [&](bool recompute, bool offloads) {
      const Model model = small_model(device(), config);
      std::vector<float> change = all_parameters(model);
      TrainingStep step(model, {.batch = 2,
                                .context = 24,
                                .accumulate = 2,
                                .dropout = 0.1F,
                                .recompute = recompute,
                                .optimizer = OptimizerKind::sgd,
                                .offloads = offloads});
      for (int i = 0; i < 2; ++i) step.run(batch, 0.1F);
      std::ranges::transform(all_parameters(model), change, change.begin(), std::minus());
      return change;
    };
    const std::vector<float> plain = update(false, false);
    EXPECT_LT(relative_error(update(true, false), plain), 1e-4) << config.family;
    EXPECT_LT(relative_error(update(true, true), plain), 1e-4) << config.family;
  }
}

TEST_P(Recompute, OnlyWhatAGradientReadsIsComputedAgain) {
  const Model model = small_model(device(), small_config("qwen3"));
  const auto count_of = [&](std::string_view kernel, bool recompute, bool offloads) {
    TrainingStep step(model,
                      {.batch = 1, .context = 24, .recompute = recompute, .offloads = offloads});
    int64_t count = 0;
    device().observe([&](std::string_view name, double) { count += name.starts_with(kernel); });
    step.run({random_ids(24, 1), random_ids(24, 2)}, 0);
    device().observe({});
    return count;
  };
  const int64_t layer_count = model.config().layer_count;
  // Of a layer's seven projections, only sums read the results of the last of each branch.
  const int64_t products = count_of("matmul", false, false);
  EXPECT_EQ(count_of("matmul", true, false), products + 6 * layer_count);
  EXPECT_EQ(count_of("matmul", true, true), products + 5 * layer_count);
  EXPECT_EQ(count_of("attention_forward", true, false), 2 * layer_count);
  EXPECT_EQ(count_of("attention_forward", true, true), layer_count);
}

TEST_P(Recompute, WithAnOffloadMoreLayersTakeNoMoreMemoryForActivations) {
  // Attention keeps a float for each head on the device, which is little beside such a width.
  constexpr int64_t rows = 128, context = 32, width = 128;
  const auto bytes_for = [&](int64_t layer_count, bool offloads) {
    ModelConfig config = small_config("qwen3");
    config.layer_count = layer_count;
    config.layer_kinds.clear();
    config.context = context;
    config.width = width;
    const Model model = add_adapter(small_model(device(), config), {.rank = 1});
    return static_cast<double>(
        TrainingStep(model,
                     {.batch = rows, .context = context, .recompute = true, .offloads = offloads})
            .graph()
            .memory_bytes());
  };
  const double input_bytes = sizeof(float) * rows * context * width;
  EXPECT_GT(bytes_for(12, false) - bytes_for(4, false), 6 * input_bytes);
  EXPECT_LT(bytes_for(12, true) - bytes_for(4, true), 2 * input_bytes);
}

}  // namespace
}  // namespace ingot::testing
