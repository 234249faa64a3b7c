// Prefixes that one engine writes to a folder and another reads, against one pass over the text.

#include <gmock/gmock.h>

#include <fstream>
#include <future>
#include <random>

#include "core/checksum.h"
#include "formats/file.h"
#include "ingot/engine.h"
#include "support/adapters.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/mixed_models.h"
#include "support/one_pass.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using Ids = std::vector<int32_t>;

Ids joined(Ids first, const Ids& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

GenerateOptions scored(int64_t max_tokens, std::string adapter = {}) {
  return {.max_tokens = max_tokens,
          .sampling = {.temperature = 0},
          .log_probabilities = 0,
          .adapter = std::move(adapter)};
}

/// A config.json can describe it, and only Gemma's have a window.
ModelConfig config_of(std::string_view family, int64_t context) {
  ModelConfig config = mixed_config(family, context);
  if (config.extras.recurrent_head_count > 0) config.extras.recurrent_value_size = 16;
  if (!family.starts_with("gemma"))
    std::ranges::replace(config.layer_kinds, LayerKind::sliding_attention, LayerKind::attention);
  return config;
}

struct Stored {
  explicit Stored(const char* family, const Device& device = shared_device("cpu"),
                  int64_t context = 700)
      : model(held_model(device, config_of(family, context))),
        reference(small_model(shared_device("cpu"), model.config())) {}

  /// By a new engine.
  int64_t reused_for(const Ids& prompt, int64_t max_tokens = 2) {
    reply = Engine(model, std::nullopt, options).generate(prompt, scored(max_tokens));
    expect_scores_of_one_pass(reference, prompt, reply);
    return reply.reused_tokens;
  }

  uint64_t size_bytes() const {
    uint64_t total = 0;
    for (const std::string& name : names_in(folder.path())) total += file_size(folder / name);
    return total;
  }

  Model model;
  Model reference;
  TemporaryFolder folder;
  // So short a step gives a window a pool of its own.
  EngineOptions options{.step_tokens = 100, .prefix_cache = folder.path()};
  Generation reply;
};

class PrefixCache : public DeviceTest {};
INSTANTIATE_ON_DEVICES(PrefixCache);

TEST_P(PrefixCache, OutlivesItsEngineAfterAPromptAndAfterAReply) {
  std::vector<const char*> families{"qwen3_5_text"};
  if (!device().info().is_software)
    families.insert(families.end(), {"qwen3_moe", "gemma3_text", "gemma4_text", "mamba2",
                                     "deepseek_v3", "lfm2_moe"});
  for (const char* family : families) {
    SCOPED_TRACE(family);
    Stored stored(family, device());
    const Ids prompt = random_ids(300);
    EXPECT_EQ(stored.reused_for(prompt, 8), 0);
    EXPECT_EQ(stored.reused_for(joined(joined(prompt, stored.reply.ids), {1, 2, 3})), 304);
    EXPECT_EQ(stored.reused_for(prompt), 288);
  }
}

TEST(DiskPrefixes, ServePromptsThatPartFromThem) {
  Stored stored("qwen3_moe");
  stored.reused_for(random_ids(600));
  EXPECT_EQ(stored.reused_for(joined(random_ids(530), random_ids(50, 2))), 512);
  EXPECT_EQ(stored.reused_for(random_ids(200)), 0);
}

TEST(DiskPrefixes, TakeSeveralFilesForTheLayersOfALargeCache) {
  Stored stored("qwen2");
  ModelConfig config = stored.model.config();
  config.context = 80;
  config.layer_count = 5;
  config.layer_kinds.clear();
  config.head_count = config.key_value_head_count = 32;
  config.head_size = 128;
  stored.model = stored.reference = small_model(shared_device("cpu"), config);
  EXPECT_EQ(stored.reused_for(random_ids(70)), 0);
  EXPECT_EQ(names_in(stored.folder.path()).size(), 2);
  EXPECT_EQ(stored.reused_for(random_ids(70)), 64);
}

TEST(DiskPrefixes, KeepAStateWhereTwoPromptsParted) {
  Stored stored("qwen3_5_text");
  {
    Engine engine(stored.model, std::nullopt, stored.options);
    for (const uint32_t seed : {2, 3})
      engine.generate(joined(random_ids(100), random_ids(50, seed)), scored(1));
  }
  EXPECT_EQ(stored.reused_for(joined(random_ids(100), random_ids(50, 4))), 96);
}

TEST(DiskPrefixes, OutliveTheDevicesMemoryUnderLoad) {
  for (const char* family : {"qwen3_moe", "gemma3_text", "qwen3_5_text"}) {
    SCOPED_TRACE(family);
    Stored stored(family, shared_device("cpu"), 400);
    stored.options.sequences = 3;
    stored.options.cache_tokens = 640;
    Engine engine(stored.model, std::nullopt, stored.options);
    std::mt19937 random(1);
    for (int job = 0; job < 24; ++job) {
      const Ids prompt = joined(random_ids(120 * (1 + random() % 3), random() % 3),
                                random_ids(1 + random() % 9, random()));
      engine.submit(prompt, scored(1 + job % 20), [&, prompt](const Generation& reply) {
        expect_scores_of_one_pass(stored.reference, prompt, reply);
      });
      if (job % 2 == 0) engine.step();
    }
    while (engine.step()) {
    }
    for (const uint32_t seed : {7, 8, 9}) engine.generate(random_ids(390, seed), scored(1));
    EXPECT_EQ(engine.generate(random_ids(390, 7), scored(1)).reused_tokens, 384);
    EXPECT_EQ(engine.status().free_cache_tokens, 640);
  }
}

TEST(DiskPrefixes, AreKeyedByModelAdapterAndCacheType) {
  Stored stored("qwen2");
  const Ids prompt = random_ids(100);
  const auto reused_by = [&](const Model& model, const std::string& adapter = {}) {
    return Engine(model, std::nullopt, stored.options)
        .generate(prompt, scored(1, adapter))
        .reused_tokens;
  };
  EXPECT_EQ(reused_by(stored.model), 0);
  ModelConfig config = stored.model.config();
  EXPECT_EQ(reused_by(held_model(stored.model.device(), config)), 96);
  config.norm_epsilon *= 2;
  EXPECT_EQ(reused_by(held_model(stored.model.device(), config)), 0);
  const Model nudged = held_model(stored.model.device(), stored.model.config());
  slice(nudged.parameters().front(), 0, 3, 4).write_floats(std::vector<float>(config.width));
  EXPECT_EQ(reused_by(nudged), 0);

  const TemporaryFolder adapters;
  EXPECT_EQ(reused_by(save_lively_adapter(stored.model, {}, adapters / "a")), 0);
  save_lively_adapter(stored.model, {.seed = 1}, adapters / "b");
  const Model banked = load_adapters(stored.model, {{"a", adapters / "a"}, {"b", adapters / "b"}});
  EXPECT_EQ(reused_by(banked), 96);
  EXPECT_EQ(reused_by(banked, "a"), 0);
  EXPECT_EQ(reused_by(load_adapters(stored.model, {{"a", adapters / "b"}}), "a"), 0);
  EXPECT_EQ(reused_by(load_adapters(stored.model, {{"renamed", adapters / "a"}}), "renamed"), 96);
  for (const CacheType cache : {CacheType::q8, CacheType::fp8}) {
    stored.options.cache = cache;
    EXPECT_EQ(reused_by(stored.model), 0);
    EXPECT_EQ(reused_by(stored.model), 96);
  }
}

TEST(DiskPrefixes, TakeDamageAsAMissAndMendIt) {
  Stored stored("qwen3_5_text");
  const Ids prompt = random_ids(300);
  stored.reused_for(prompt);
  const std::vector<std::string> names = names_in(stored.folder.path());
  ASSERT_EQ(names.size(), 3);
  std::mt19937 random(1);
  for (size_t trial = 0; trial < 12; ++trial) {
    const Path path = stored.folder / names[trial % names.size()];
    const std::string whole = read_file(path);
    std::string bytes = whole;
    switch (trial / names.size()) {
      case 0: bytes[random() % bytes.size()] ^= 4; break;
      case 1: bytes[19] = '2'; break;  // The version.
      case 2: bytes.resize(random() % bytes.size()); break;
      default: bytes = read_file(stored.folder / names[(trial + 1) % names.size()]);
    }
    std::ofstream(path, std::ios::binary) << bytes;
    EXPECT_EQ(stored.reused_for(prompt), 0) << trial;
    EXPECT_TRUE(read_file(path) == whole) << trial;
  }
  EXPECT_EQ(stored.reused_for(prompt), 288);
}

TEST(DiskPrefixes, KeepTheLimitAndLoseTheOldestFirst) {
  Stored stored("qwen3_moe");
  stored.reused_for(random_ids(260, 1));
  stored.options.prefix_cache_bytes = stored.size_bytes() * 9 / 2;
  write_file(stored.folder / "notes.txt", "");
  for (uint32_t seed = 2; seed < 9; ++seed) {
    EXPECT_EQ(stored.reused_for(random_ids(260, seed)), 0);
    EXPECT_EQ(stored.reused_for(random_ids(260, 1)), 256);
    EXPECT_LE(stored.size_bytes(), stored.options.prefix_cache_bytes);
  }
  EXPECT_EQ(stored.reused_for(random_ids(260, 2)), 0);
  EXPECT_TRUE(is_file(stored.folder / "notes.txt"));
}

TEST(DiskPrefixes, MayBeSharedByEnginesThatRunAtOnce) {
  const TemporaryFolder folder;
  const auto serve = [&](const Device& device, uint32_t seed) {
    const Model model = small_model(device, mixed_config("qwen3_5_text", 320));
    std::mt19937 random(seed);
    int64_t reused_count = 0;
    for (int job = 0; job < 12; ++job) {
      const Ids prompt = random_ids(300, random() % 4);
      const Generation reply =
          Engine(model, std::nullopt,
                 {.prefix_cache = folder.path(), .prefix_cache_bytes = 500'000})
              .generate(prompt, scored(2));
      expect_scores_of_one_pass(model, prompt, reply);
      reused_count += reply.reused_tokens;
    }
    return reused_count;
  };
  std::future<int64_t> other =
      std::async(std::launch::async, serve, Device::open("cpu", {.threads = 1}), 1);
  EXPECT_GT(serve(Device::open("cpu", {.threads = 1}), 2) + other.get(), 0);
}

TEST(DiskPrefixes, NeedAFolderAtTheStartAndNoLater) {
  Stored stored("qwen2");
  write_file(stored.folder / "file", "");
  stored.options.prefix_cache = stored.folder / "file";
  EXPECT_THAT(error_from([&] { stored.reused_for({1}); }),
              ::testing::HasSubstr("cannot create the folder"));
  stored.options.prefix_cache = stored.folder / "gone";
  Engine engine(stored.model, std::nullopt, stored.options);
  remove_tree(stored.options.prefix_cache);
  expect_scores_of_one_pass(stored.reference, random_ids(100),
                            engine.generate(random_ids(100), scored(3)));
}

TEST(Checksum, ChangesWithEveryBitAndWithTheLength) {
  std::vector<std::byte> bytes(200);
  std::set<uint64_t> sums{checksum(bytes, 1)};
  for (size_t size = 0; size <= bytes.size(); ++size)
    sums.insert(checksum(std::span(bytes).first(size)));
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    bytes[bit / 8] = std::byte{1} << bit % 8;
    sums.insert(checksum(bytes));
    bytes[bit / 8] = {};
  }
  EXPECT_EQ(sums.size(), 2 + 9 * bytes.size());
}

}  // namespace
}  // namespace ingot::testing
