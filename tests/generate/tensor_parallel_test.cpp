// Models that threads divide as processes would, against one pass of the whole model.
// tests/oracle/test_tensor_parallel.py has real processes.

#include <gmock/gmock.h>

#include <barrier>
#include <future>

#include "core/shared_library.h"
#include "ingot/evaluate.h"
#include "ingot/placement.h"
#include "model/decoder.h"
#include "ops/collective/peers.h"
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

class Threads final : public ProcessGroup {
 public:
  struct Table {
    explicit Table(int count) : barrier(count), places(count) {}

    std::barrier<> barrier;
    std::vector<const void*> places;
  };

  Threads(Table& table, int rank) : table_(table), rank_(rank) {}
  ~Threads() override { table_.barrier.arrive_and_drop(); }

  Place place() const override { return {rank_, static_cast<int>(table_.places.size())}; }
  void broadcast(std::span<std::byte> bytes) override {
    exchange(bytes, [](std::byte first, std::byte) { return first; });
  }
  void sum(std::span<float> values) override { exchange(values, std::plus()); }
  void sum(std::span<double> values) override { exchange(values, std::plus()); }

 private:
  template <typename Value, typename Join>
  void exchange(std::span<Value> values, const Join& join) {
    table_.places[rank_] = values.data();
    table_.barrier.arrive_and_wait();
    const auto of = [&](size_t rank) { return static_cast<const Value*>(table_.places[rank]); };
    std::vector<Value> joined(of(0), of(0) + values.size());
    for (size_t rank = 1; rank < table_.places.size(); ++rank)
      std::transform(joined.begin(), joined.end(), of(rank), joined.begin(), join);
    table_.barrier.arrive_and_wait();
    std::ranges::copy(joined, values.begin());
  }

  Table& table_;
  int rank_;
};

struct Divided {
  explicit Divided(ModelConfig config)
      : whole(small_model(shared_device("cpu"), savable(std::move(config)))) {
    save_model(whole, folder.path());
  }

  /// Some folders can only give a shared expert the width of the others, and Mamba-2 a multiple of
  /// the stream's.
  static ModelConfig savable(ModelConfig config) {
    if (config.extras.shared_expert_width > 0)
      config.extras.shared_expert_width = config.extras.expert_width;
    if (config.extras.recurrent_head_count > 0) config.extras.recurrent_value_size = 16;
    return config;
  }

  /// Calls `lead` with the first one's model, while the others follow.
  void run(const std::string& device_name, int count,
           const std::function<void(const Model&)>& lead) const {
    Threads::Table table(count);
    const auto load = [&](const Device& device, int rank) {
      const Placement placement{.device = device, .group = std::make_shared<Threads>(table, rank)};
      return adapt(load_model(folder.path(), placement, {.dtype = dtype, .trainable = false}));
    };
    std::vector<std::future<void>> others;
    for (int rank = 1; rank < count; ++rank) {
      others.push_back(std::async(std::launch::async,
                                  [&, rank, device = Device::open(device_name, {.threads = 1})] {
                                    follow(load(device, rank));
                                  }));
    }
    lead(load(Device::open(device_name, {.threads = 1}), 0));
    for (std::future<void>& other : others) other.get();
  }

  Model whole;
  TemporaryFolder folder;
  DType dtype = DType::f32;
  std::function<Model(const Model&)> adapt = [](const Model& model) { return model; };
};

void expect_logits_of(const Model& whole, const Model& model, double error = 1e-5) {
  const std::vector<int32_t> ids = random_ids(30);
  EXPECT_LT(relative_error(logits_of(model, ids), logits_of(whole, ids)), error);
  EXPECT_LT(error_of_pieces(model, {1, 1, 70, 1, 11}), error);
}

class TensorParallel : public DeviceTest {};
INSTANTIATE_ON_DEVICES(TensorParallel);

TEST_P(TensorParallel, TwoGiveTheLogitsOfTheWholeModel) {
  std::vector<const char*> families{"qwen3_5_moe_text"};
  if (!device().info().is_software) {
    families.assign(mixed_families.begin(), mixed_families.end());
    families.insert(families.end(), related_families.begin(), related_families.end());
  }
  for (const char* family : families) {
    SCOPED_TRACE(family);
    const Divided divided(mixed_config(family, 90));
    divided.run(device().name(), 2,
                [&](const Model& model) { expect_logits_of(divided.whole, model); });
  }
}

TEST(DividedModels, TakeUnevenSharesAndFewKeyHeads) {
  ModelConfig uneven = mixed_config("qwen2", 90);
  uneven.head_count = 8;
  uneven.key_value_head_count = 4;
  ModelConfig packed = small_config();
  packed.context = 90;
  for (const auto& [config, count] :
       {std::pair(uneven, 3), {mixed_config("qwen3_5_moe_text", 90), 4}, {packed, 2}}) {
    const Divided divided(config);
    divided.run("cpu", count, [&](const Model& model) { expect_logits_of(divided.whole, model); });
  }
}

TEST(DividedModels, SumInSixteenBits) {
  Divided divided(mixed_config("qwen3_5_text", 90));
  divided.dtype = DType::bf16;
  divided.run("cpu", 2, [&](const Model& model) { expect_logits_of(divided.whole, model, 3e-2); });
}

TEST(DividedModels, HoldHalfOfEachMatrix) {
  const Divided divided(mixed_config("qwen3_5_moe_text"));
  divided.run("cpu", 2, [&](const Model& model) {
    for (size_t i = 0; const ParameterInfo& info : model.decoder().declarations()) {
      const int64_t held_count = model.named_parameters()[i++].tensor.element_count();
      if (info.role != ParameterRole::matrix && info.role != ParameterRole::experts) continue;
      EXPECT_EQ(2 * held_count, element_count(info.shape)) << info.name;
    }
    EXPECT_THAT(error_from([&] { save_model(model, divided.folder / "again"); }),
                HasSubstr("cannot be saved"));
    EXPECT_THAT(error_from([&] { add_adapter(model); }), HasSubstr("cannot be trained"));
  });
}

TEST(DividedModels, ReplyWithAdaptersAndEvaluate) {
  Divided divided(mixed_config("qwen3_5_text", 90));
  const Model one = save_lively_adapter(divided.whole, {}, divided.folder / "one");
  const auto expect_replies = [&](const Model& model, const std::string& adapter) {
    Engine engine(model, std::nullopt, {.sequences = 3, .speculate = 2});
    for (uint32_t seed = 0; seed < 5; ++seed) {
      const bool is_adapted = adapter.empty() || seed % 2 == 0;
      const std::vector<int32_t> prompt = random_ids(10 + 9 * seed);
      engine.submit(prompt,
                    {.max_tokens = 20,
                     .sampling = {.seed = seed},
                     .log_probabilities = 0,
                     .adapter = is_adapted ? adapter : ""},
                    [&, prompt, is_adapted](const Generation& reply) {
                      expect_scores_of_one_pass(is_adapted ? one : divided.whole, prompt, reply);
                    });
    }
    while (engine.step()) {
    }
    EXPECT_GT(engine.status().steps, 20);
  };
  divided.adapt = [&](const Model& model) {
    return load_adapters(model, {{"one", divided.folder / "one"}});
  };
  divided.run("cpu", 2, [&](const Model& model) { expect_replies(model, "one"); });
  divided.adapt = [&](const Model& model) { return load_adapter(model, divided.folder / "one"); };
  divided.run("cpu", 2, [&](const Model& model) {
    expect_replies(model, "");
    const std::vector<int32_t> ids = random_ids(200);
    EXPECT_NEAR(Evaluator(model, 2, 30)(ids).loss, Evaluator(one, 2, 30)(ids).loss, 1e-5);
  });
}

TEST(DividedModels, RefuseHeadsThatDoNotDivide) {
  const Divided divided(mixed_config("qwen2"));
  EXPECT_THAT(error_from([&] { divided.run("cpu", 3, [](const Model&) {}); }),
              HasSubstr("3 processes cannot divide attention with 4 heads and 2 key heads"));
}

TEST_P(TensorParallel, NcclWithOneRankGivesTheWholeModel) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "NCCL needs a CUDA device";
  try {
    const SharedLibrary nccl(os::Library::nccl);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Divided divided(mixed_config("qwen3_5_text", 90));
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Model model = load_model(divided.folder.path(),
                                   Placement{.device = device(), .group = ProcessGroup::alone()},
                                   {.dtype = dtype, .trainable = false});
    EXPECT_TRUE(model.decoder().peers()->uses_nccl());
    expect_logits_of(divided.whole, model, dtype == DType::f32 ? 1e-5 : 3e-2);
  }
}

}  // namespace
}  // namespace ingot::testing
