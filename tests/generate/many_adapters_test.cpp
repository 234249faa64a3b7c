// Replies with different adapters in one batch, against one pass of a model with that adapter
// alone.

#include <gmock/gmock.h>

#include <random>

#include "ingot/adapter.h"
#include "ingot/placement.h"
#include "support/adapters.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/mixed_models.h"
#include "support/one_pass.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

/// Three adapters of other ranks and layers, in folders.
struct Choice {
  explicit Choice(const ModelConfig& config) : base(small_model(shared_device("cpu"), config)) {
    references.emplace("", base);
    const std::map<std::string, LoraOptions> all{{"a", {.rank = 3}},
                                                 {"b", {.rank = 20, .alpha = 7, .seed = 1}},
                                                 {"c", {.excluded = {"layers.0"}, .seed = 2}}};
    for (const auto& [name, options] : all) {
      references.emplace(name, save_lively_adapter(base, options, folder / name));
      adapters.push_back({name, folder / name});
    }
  }

  void expect_own_scores(const Model& model, int job_count) const {
    Engine engine(load_adapters(model, adapters), std::nullopt,
                  {.sequences = 6, .speculate = 1, .step_tokens = 100});
    std::mt19937 random(1);
    int done_count = 0;
    for (int job = 0; job < job_count; ++job) {
      const auto& [name, reference] = *std::next(references.begin(), job % 4);
      // They start alike, so a page of another adapter's would be found.
      const std::vector<int32_t> prompt = random_ids(17 + random() % 70);
      engine.submit(prompt,
                    {.max_tokens = 1 + static_cast<int64_t>(random() % 9),
                     .log_probabilities = 0,
                     .adapter = name},
                    [&, prompt](const Generation& reply) {
                      expect_scores_of_one_pass(reference, prompt, reply);
                      ++done_count;
                    });
      if (job % 3 == 0) engine.step();
    }
    while (engine.step()) {
    }
    EXPECT_EQ(done_count, job_count);
  }

  Model base;
  TemporaryFolder folder;
  std::map<std::string, Model> references;
  std::vector<NamedAdapter> adapters;
};

class ManyAdapters : public DeviceTest {};
INSTANTIATE_ON_DEVICES(ManyAdapters);

TEST_P(ManyAdapters, EachReplyInABatchHasItsOwn) {
  std::vector<const char*> families{"mistral"};
  if (!device().info().is_software)
    families.insert(families.end(), {"qwen3_5_moe_text", "qwen2", "phi3", "gemma4_text",
                                     "deepseek_v3", "nemotron_h", "lfm2_moe", "granitemoehybrid"});
  for (const char* family : families) {
    SCOPED_TRACE(family);
    const ModelConfig config = mixed_config(family, 100);
    Choice(config).expect_own_scores(held_model(device(), config),
                                     device().info().is_software ? 5 : 12);
  }
}

TEST_P(ManyAdapters, ReachLayersOnOtherDevices) {
  const Choice choice(mixed_config("mistral", 100));
  save_model(choice.base, choice.folder / "base");
  const Device host = shared_device("cpu", {.threads = 2, .check_memory = true});
  const Placement placement{device(), {{device(), device()}, {host, host}}};
  choice.expect_own_scores(load_model(choice.folder / "base", placement, {.trainable = false}), 4);
}

TEST(AdapterChoice, SharesPagesOnlyWithinAnAdapter) {
  const Choice choice(mixed_config("qwen2", 100));
  Engine engine(load_adapters(choice.base, choice.adapters), std::nullopt, {.cache_tokens = 400});
  std::vector<int64_t> reused;
  for (const char* name : {"", "a", "b", "a", ""})
    reused.push_back(
        engine.generate(random_ids(40), {.max_tokens = 1, .adapter = name}).reused_tokens);
  EXPECT_THAT(reused, ::testing::ElementsAre(0, 0, 0, 32, 32));
  EXPECT_THAT(error_from([&] { engine.check({1}, {.adapter = "d"}); }),
              HasSubstr("no adapter \"d\"; the model has a, b, c"));
  EXPECT_THAT(
      error_from([&] { load_adapters(choice.base, {choice.adapters[0], choice.adapters[0]}); }),
      HasSubstr("two adapters have the name a"));
}

TEST(AdapterChoice, AddsLaunchesOnlyToStepsThatHaveAdapters) {
  const Device device = Device::open("cpu");
  const Choice choice(mixed_config("qwen2", 100));
  const Model plain = held_model(device, choice.base.config());
  std::vector<std::string> launches;
  device.observe([&](std::string_view name, double) { launches.emplace_back(name); });
  const auto launches_of = [&](const Model& model, const char* adapter) {
    Engine engine(model, std::nullopt);
    launches.clear();
    engine.generate({1}, {.max_tokens = 1, .adapter = adapter});
    return launches;
  };
  const Model banked = load_adapters(plain, choice.adapters);
  EXPECT_EQ(launches_of(banked, ""), launches_of(plain, ""));
  const std::vector<std::string> adapted = launches_of(banked, "a");
  for (const char* name : {"shrink_by_adapter", "expand_by_adapter"})
    EXPECT_EQ(std::ranges::count(adapted, name), 4 * plain.config().layer_count);
}

}  // namespace
}  // namespace ingot::testing
