// The ways in which a faster kernel is chosen, and given up.

#include <gmock/gmock.h>

#include <fstream>

#include "core/runtime.h"
#include "harness.h"
#include "ingot/attention.h"
#include "ingot/graph.h"
#include "ops/matmul/choices.h"
#include "ops/matmul/matrix_units.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

/// A driver whose cooperative-matrix kernels write nothing.
class FaultyDriver final : public Backend {
 public:
  explicit FaultyDriver(Backend& real) : real_(real) {}

  const DeviceInfo& info() const override { return real_.info(); }
  std::optional<size_t> free_bytes() override { return real_.free_bytes(); }
  std::unique_ptr<Buffer> allocate(size_t size) override { return real_.allocate(size); }
  void write(Buffer& buffer, size_t offset, std::span<const std::byte> bytes) override {
    real_.write(buffer, offset, bytes);
  }
  void read(Buffer& buffer, size_t offset, std::span<std::byte> bytes) override {
    real_.read(buffer, offset, bytes);
  }
  void launch(const Launch& launch) override {
    if (!launch.name.ends_with("cooperative")) real_.launch(launch);
  }
  std::unique_ptr<Recording> record(std::span<const Launch> all) override {
    return real_.record(all);
  }
  std::vector<double> time(std::span<const Launch> all) override { return real_.time(all); }
  void synchronize() override { real_.synchronize(); }

 private:
  Backend& real_;
};

class Specialists : public OpTest {};
INSTANTIATE_ON_DEVICES(Specialists);

TEST_P(Specialists, WrongMatrixUnitsAreGivenUpWithAWarning) {
  if (!has_matrix_units(device(), DType::f16)) GTEST_SKIP() << "no cooperative matrices";
  const Device faulty(std::make_shared<Runtime>(
      std::make_shared<FaultyDriver>(device().runtime().backend()), DeviceOptions{}));
  const Tensor x = full(faulty, {64, 64}, 0.5F, DType::f16);
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(matmul(x, x).to_floats(), Each(16));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("cooperative matrices wrongly"));
}

TEST_P(Specialists, CudnnAgreesWithOurAttention) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "cuDNN needs CUDA";
  std::vector<std::string> kernels;
  const auto output_and_gradient = [&](const Device& on, int64_t head_size) {
    const Shape shape{2, 520, 3, 2, head_size};
    std::vector<float> values(element_count(shape));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = std::sin(static_cast<float>(i * i % 997));
    const Tensor x = Tensor::from_floats(on, shape, values, DType::f16).require_grad();
    const KernelObserver before =
        on.observe([&](std::string_view name, double) { kernels.emplace_back(name); });
    const Tensor y = packed_attention(x, {.causal = true});
    sum(cast(y * y, DType::f32)).backward();
    on.observe(before);
    return concatenate({reshape(y, {-1}), reshape(x.grad(), {-1})}, 0).to_floats();
  };
  for (const int64_t head_size : {64, 128, 256}) {
    kernels.clear();
    const Device exact = Device::open(GetParam(), {.deterministic = true});
    const std::vector<float> ours = output_and_gradient(exact, head_size);
    EXPECT_THAT(kernels, Contains("attention_forward_mma"));
    const std::vector<float> theirs = output_and_gradient(checked_device(), head_size);
    if (head_size <= 128 || device().info().cuda_capability == 90) {
      ASSERT_THAT(kernels, Contains("attention_backward_cudnn")) << "Is cuDNN on the path?";
    }
    // The gradients reach about 10, where f16 has steps of 2^-7.
    EXPECT_THAT(theirs, Pointwise(FloatNear(0x1p-5F), ours));
  }
}

TEST_P(Specialists, LongWorkIsCutIntoShortLaunchesThatGiveTheSame) {
  if (device().info().is_host) GTEST_SKIP() << "the CPU has no watchdog";
  std::map<std::string, int> launches;
  const auto results_on = [&](int64_t most_work, DType dtype) {
    const Device on = Device::open(
        GetParam(),
        {.deterministic = true, .max_cuda_capability = 75, .max_launch_work = most_work});
    const Shape shape{2, 150, 3, 2, 32};
    std::vector<float> values(element_count(shape));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = std::sin(static_cast<float>(i * i % 997));
    const Tensor x = Tensor::from_floats(on, shape, values, dtype).require_grad();
    launches.clear();
    on.observe([&](std::string_view name, double) { ++launches[std::string(name.substr(0, 11))]; });
    const Tensor y = reshape(packed_attention(x, {.causal = true}), {300, 64});
    sum(cast(y * y, DType::f32)).backward();
    return concatenate({reshape(linear(y.detach(), y.detach()), {-1}), reshape(x.grad(), {-1})}, 0)
        .to_floats();
  };
  for (const DType dtype : {DType::f32, DType::f16}) {
    const std::vector<float> whole = results_on(0, dtype);
    EXPECT_EQ(launches["attention_f"], 1);
    EXPECT_THAT(results_on(1 << 21, dtype), Pointwise(FloatNear(0x1p-5F), whole));
    // Each pass counts 3 x 2 x 150 x 64 x 150, which takes three halvings.
    for (const char* pass : {"attention_f", "attention_q", "attention_k"})
      EXPECT_EQ(launches[pass], 8) << pass;
  }
}

// Other tests take the types that a device offers, and would pass over one that it has lost.
TEST_P(Specialists, ADeviceKeepsItsTypes) {
  const DeviceInfo info = device().info();
  EXPECT_TRUE(info.supports(DType::f16));
  EXPECT_EQ(info.supports(DType::bf16), !GetParam().starts_with("webgpu"));
  if (info.cuda_capability > 0) {
    EXPECT_EQ(info.fastest_dtype(), DType::bf16);
  }
}

TEST_P(Specialists, AMeasuredProductIsRight) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "only cuBLASLt's are measured";
  const Tensor x = full(device(), {1024, 1024}, 0.25F, DType::bf16);
  Tensor y;
  const Graph graph =
      Graph::capture(device(), [&] { y = linear(x, x, full(device(), {1024}, 2)); });
  graph.replay();
  EXPECT_THAT(y.to_floats(), Each(66));
}

TEST(Choices, TheFirstToBeWrittenStandsInLaterRuns) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "new" / "choices.txt";
  Choices one(path);
  Choices other(path);
  EXPECT_EQ(one.add("square", 3), 3);
  EXPECT_EQ(other.add("square", 5), 3);
  std::ofstream(path, std::ios::app) << "\nv1 cut-off 1";
  EXPECT_EQ(one.add("tall", 2), 2);

  const Choices later(path);
  EXPECT_EQ(later.find("square"), 3);
  EXPECT_EQ(later.find("tall"), 2);
  EXPECT_EQ(later.find("cut-off"), std::nullopt);
  EXPECT_EQ(Choices("").add("square", 4), 4);
}

}  // namespace
}  // namespace ingot::testing
