// Weights and moments that are narrow, streamed or sharded. tests/oracle/test_parallel.py shards
// among real processes.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/shared_library.h"
#include "formats/safetensors.h"
#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/mixed_models.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

Model stored_model(const Device& device, const ModelConfig& config, const Storage& storage) {
  return {config, with_storage(ParameterSource::random(device, 5), storage, DType::f32)};
}

/// A few steps of SGD, unless `step` is changed, as that does not amplify rounding as Adam does.
struct ShortRun {
  void train(const Device& device, int64_t steps, StartMode start = StartMode::fresh) {
    step.group = storage.group;
    ingot::train(stored_model(device, config, storage),
                 Tokenizer::from_characters("\nabcdefghijklmnopqrstuvwxyz"),
                 TextData("random", random_ids(600)), folder.path(),
                 {.step = step,
                  .schedule = {.peak = 0.1F, .warmup_steps = 0, .decay = Decay::constant},
                  .steps = steps,
                  .start = start});
  }

  /// All of the checkpoint's tensors whose names start so.
  std::vector<std::byte> bytes(std::string_view start = "") const {
    const Safetensors file = Safetensors::open_file(folder / "checkpoint.ingot");
    std::vector<std::byte> all;
    for (const auto& [name, tensor] : file.tensors()) {
      if (name.starts_with(start)) all.insert(all.end(), tensor.bytes.begin(), tensor.bytes.end());
    }
    return all;
  }

  /// They are sums of gradients.
  std::vector<float> velocities() const {
    const std::vector<std::byte> all = bytes("optimizer.velocity");
    std::vector<float> values(all.size() / sizeof(float));
    std::memcpy(values.data(), all.data(), all.size());
    return values;
  }

  ModelConfig config;
  Storage storage = {};
  StepOptions step{.batch = 2, .context = 24, .accumulate = 2, .optimizer = OptimizerKind::sgd};
  TemporaryFolder folder = {};
};

/// With enough layers for each place to be used again.
ModelConfig deep(ModelConfig config, int times = 3) {
  if (config.extras.borrowing_layer_count > 0) return config;
  if (config.extras.recurrent_head_count > 0)
    config.extras.recurrent_value_size = 8;  // As files need.
  const std::vector<LayerKind> kinds = config.layer_kinds;
  for (int i = 1; i < times; ++i)
    config.layer_kinds.insert(config.layer_kinds.end(), kinds.begin(), kinds.end());
  config.layer_count *= times;
  return config;
}

class Storages : public DeviceTest {
 protected:
  /// On CUDA that takes NCCL, where it is installed.
  static std::shared_ptr<ProcessGroup> lone_group() {
    try {
      if (device().info().cuda_capability > 0) SharedLibrary{os::Library::nccl};
    } catch (const Error&) {
      return nullptr;
    }
    return ProcessGroup::alone();
  }
};
INSTANTIATE_ON_DEVICES(Storages);

TEST_P(Storages, StreamingAndShardingLeaveTheStepsAsTheyAre) {
  std::vector configs{small_config(), small_config("qwen3")};
  if (!device().info().is_software || device().info().is_host)
    std::ranges::transform(mixed_families, back_inserter(configs),
                           [](const char* family) { return mixed_config(family); });
  for (const ModelConfig& config : configs) {
    ShortRun plain{deep(config)};
    plain.train(device(), 2);
    const auto expect_same = [&](const Storage& storage, bool offloads) {
      ShortRun run{plain.config, storage};
      run.step.recompute = run.step.offloads = offloads;
      run.train(device(), 2);
      EXPECT_LT(relative_error(run.velocities(), plain.velocities()), 1e-5) << config.family;
    };
    expect_same({.streaming = Streaming::weights}, false);
    if (config.extras.expert_count > 0 && config.family != "gemma4_text") continue;
    expect_same({.group = lone_group()}, false);
    expect_same({.group = lone_group(), .streaming = Streaming::state}, true);
    expect_same({.streaming = Streaming::weights}, true);
  }
}

TEST_P(Storages, ANarrowRunResumesToTheSameBitsWithOtherStreaming) {
  const bool has_bf16 = device().info().supports(DType::bf16);
  for (const auto& [optimizer, moments] : {std::pair(OptimizerKind::adamw, MomentType::q8),
                                           {OptimizerKind::adamw, MomentType::bf16},
                                           {OptimizerKind::muon, MomentType::q8}}) {
    if (!has_bf16 && (moments == MomentType::bf16 || optimizer == OptimizerKind::muon)) continue;
    const Storage storage{.weights = has_bf16 ? DType::bf16 : DType::f32};
    const StepOptions step{.batch = 2, .context = 24, .optimizer = optimizer, .moments = moments};
    ShortRun whole{deep(small_config("qwen3"), 2), storage, step};
    ShortRun halves{whole.config, storage, step};
    whole.train(device(), 4);
    halves.storage.streaming = Streaming::weights;
    halves.train(device(), 2);
    halves.storage.streaming = Streaming::state;
    halves.train(device(), 4, StartMode::resume);
    EXPECT_TRUE(halves.bytes() == whole.bytes());

    halves.step.moments = MomentType::f32;
    EXPECT_THAT(error_from([&] { halves.train(device(), 5, StartMode::resume); }),
                HasSubstr("--moments"));
  }
}

TEST_P(Storages, EachSavesTheMemoryThatItShould) {
  ModelConfig config = deep(small_config("qwen3"), 8);
  config.width = 96;
  const auto bytes_for_each_weight = [&](const Storage& storage, MomentType moments) {
    const Model model = stored_model(device(), config, storage);
    const TrainingStep step(model, {.batch = 1, .context = 2, .moments = moments});
    return static_cast<double>(step.memory_bytes() - step.graph().memory_bytes()) /
           static_cast<double>(model.parameter_count());
  };
  EXPECT_NEAR(bytes_for_each_weight({}, MomentType::f32), 12, 0.1);
  EXPECT_NEAR(bytes_for_each_weight({}, MomentType::q8), 6.125, 0.1);
  EXPECT_NEAR(bytes_for_each_weight({.streaming = Streaming::state}, MomentType::f32), 4, 0.1);
  EXPECT_NEAR(bytes_for_each_weight({.streaming = Streaming::weights}, MomentType::f32), 0.5, 0.1);
  if (!device().info().supports(DType::bf16)) return;
  EXPECT_NEAR(bytes_for_each_weight({.weights = DType::bf16}, MomentType::bf16), 6, 0.1);
}

TEST_P(Storages, ChangesTooSmallForBf16CountInTheMean) {
  if (!device().info().supports(DType::bf16)) GTEST_SKIP() << "the device does not store bf16";
  const Tensor weights = full(device(), {64, 65}, 1, DType::bf16).require_grad();
  Sgd optimizer({weights}, {.learning_rate = 1e-4F});
  const Graph step = Graph::capture(device(), [&] {
    sum(cast(weights, DType::f32)).backward();
    optimizer.step();
  });
  for (int i = 0; i < 100; ++i) step.replay();
  // Each weight strays by about 0.006, and their mean by a 64th of that.
  EXPECT_NEAR(mean(cast(weights, DType::f32)).item(), 0.99, 4e-4);
}

// The gradients' sizes differ by a factor of 1,000 within each block, and some are always 0.
TEST_P(Storages, NarrowMomentsFollowAdamInF64) {
  constexpr int64_t rows = 37, columns = 29, step_count = 40;
  const auto gradient_at = [](int64_t step, int64_t i) {
    const double size = i % 11 == 0 ? 0 : std::pow(10.0, -4 - static_cast<double>(i % 4));
    return size * (0.5 + std::sin(static_cast<double>(step * (i + 1))));
  };
  std::vector<float> expected;
  for (int64_t i = 0; i < rows * columns; ++i) {
    double mean = 0, variance = 0, weight = 0;
    for (int step = 1; step <= step_count; ++step) {
      mean += 0.1 * (gradient_at(step, i) - mean);
      variance += 0.01 * (std::pow(gradient_at(step, i), 2) - variance);
      weight -= 1e-3 * mean / (1 - std::pow(0.9, step)) /
                (std::sqrt(variance / (1 - std::pow(0.99, step))) + 1e-8);
    }
    expected.push_back(static_cast<float>(weight));
  }

  for (const auto& [moments, limit] : {std::pair(MomentType::bf16, 0.01), {MomentType::q8, 0.15}}) {
    if (moments == MomentType::bf16 && !device().info().supports(DType::bf16)) continue;
    const Device small_bindings = device({.max_binding_bytes = 2048});
    const Tensor weights = zeros(small_bindings, {rows, columns}).require_grad();
    AdamW optimizer({weights}, {.beta2 = 0.99F, .weight_decay = 0, .state = {.moments = moments}});
    for (int step = 1; step <= step_count; ++step) {
      std::vector<float> values(expected.size());
      for (int64_t i = 0; float& value : values) value = static_cast<float>(gradient_at(step, i++));
      sum(weights * Tensor::from_floats(small_bindings, weights.shape(), values)).backward();
      optimizer.step();
    }
    const std::vector<float> actual = weights.to_floats();
    EXPECT_LT(relative_error(actual, expected), limit);
    EXPECT_NEAR(
        std::reduce(actual.begin(), actual.end()) / std::reduce(expected.begin(), expected.end()),
        1, limit / 5);
    EXPECT_EQ(actual[11], 0);
  }
}

TEST(StreamedWeights, AreRefusedByWhatNeedsThemWhole) {
  const Model model =
      stored_model(Device::open("cpu"), small_config(), {.streaming = Streaming::weights});
  const TemporaryFolder folder;
  for (const auto& use : std::vector<std::function<void()>>{
           [&] { save_model(model, folder.path()); }, [&] { add_adapter(model, {}); },
           [&] { const Sequence sequence(model, 8); }})
    EXPECT_THAT(error_from(use), HasSubstr("neither sharded nor streamed"));
}

}  // namespace
}  // namespace ingot::testing
