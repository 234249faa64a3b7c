// What can be shown in one process. tests/oracle/test_parallel.py runs several under MPI.

#include <gmock/gmock.h>

#include <algorithm>

#include "core/runtime.h"
#include "core/shared_library.h"
#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/small_model.h"
#include "train/sum_gradients.h"

namespace ingot::testing {
namespace {

/// Pretends to have a second process with the very same rows. Halving and doubling are exact, so a
/// step has the bits of a plain one, unless a gradient is summed early, twice or not at all.
class Twins final : public ProcessGroup {
 public:
  Place place() const override { return {.size = 2}; }
  void broadcast(std::span<std::byte> /*bytes*/) override {}
  void sum(std::span<float> values) override {
    for (float& value : values) value *= 2;
  }
  void sum(std::span<double> values) override {
    for (double& value : values) value *= 2;
  }
};

/// The losses and gradient norms of some steps, followed by the weights after them.
std::vector<float> outcome(const Device& device, const ModelConfig& config,
                           std::shared_ptr<ProcessGroup> group) {
  const StepOptions options{.batch = 3,
                            .context = config.context,
                            .accumulate = 2,
                            .group = std::move(group),
                            .bucket_bytes = 16 << 10};
  const Model model = small_model(device, config);
  const TextData data("random", random_ids(2000));
  TrainingStep step(model, options);
  for (int index = 0; index < 3; ++index) {
    step.run(data.batch(0, index, options.row_count(), options.context), 0.01F);
  }
  std::vector<float> values = all_parameters(model);
  for (const auto& [loss, norm] : step.take_results()) values.insert(values.begin(), {loss, norm});
  return values;
}

class Parallel : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Parallel);

TEST_P(Parallel, SumsOnTheHostGiveThePlainStep) {
  const bool has_nccl_path = device().info().cuda_capability > 0;
  const Device without_nccl = device({.portable_only = has_nccl_path});
  EXPECT_EQ(outcome(without_nccl, small_config(), std::make_shared<Twins>()),
            outcome(without_nccl, small_config(), nullptr));
}

TEST_P(Parallel, NcclWithOneRankGivesThePlainStep) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "NCCL needs a CUDA device";
  try {
    const SharedLibrary nccl(os::Library::nccl);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  // Large enough for kernels on the two streams to overlap.
  const ModelConfig config{
      .vocabulary_size = 27, .context = 256, .width = 512, .layer_count = 3, .head_count = 8};
  EXPECT_EQ(outcome(device(), config, ProcessGroup::alone()), outcome(device(), config, nullptr));
}

TEST(GradientSums, StartWhileTheBackwardPassRuns) {
  const Device device = Device::open("cpu");
  const Model model = small_model(device);
  const Tensor ids = Tensor::from_ids(device, {1, 24}, random_ids(24));
  size_t backward_begin = 0;
  size_t backward_end = 0;
  const Capture capture = device.runtime().capture([&] {
    const Tensor loss = cross_entropy(model(ids), ids);
    backward_begin = device.runtime().captured_launches().size();
    loss.backward();
    backward_end = device.runtime().captured_launches().size();
    sum_gradients(ProcessGroup::alone(), loss, model.parameters(), 16 << 10);
  });
  const auto first = std::ranges::find_if(capture.launches, &Launch::is_interlude);
  EXPECT_GT(first - capture.launches.begin(), backward_begin);
  EXPECT_LT(first - capture.launches.begin(), (backward_begin + backward_end) / 2);
}

TEST(GradientSums, CountAGradientThatTwoParametersShareOnce) {
  const Device device = Device::open("cpu");
  const Tensor first = zeros(device, {4}).require_grad();
  const Tensor second = zeros(device, {4}).require_grad();
  const Graph graph = Graph::capture(device, [&] {
    const Tensor loss = sum((first + second) * 3);
    loss.backward();
    sum_gradients(std::make_shared<Twins>(), loss, {first, second}, 1);
  });
  graph.replay();
  EXPECT_THAT(first.grad().to_floats(), ::testing::Each(6));
  EXPECT_THAT(second.grad().to_floats(), ::testing::Each(6));
}

}  // namespace
}  // namespace ingot::testing
