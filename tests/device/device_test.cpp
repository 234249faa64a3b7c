#include <gmock/gmock.h>

#include <future>
#include <numeric>

#include "core/pool.h"
#include "core/runtime.h"
#include "core/view.h"
#include "device/batch.h"
#include "device/vulkan/instance.h"
#include "ingot/graph.h"
#include "ingot/ops.h"
#include "support/devices.h"
#include "support/errors.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<float> counting(int64_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

class Devices : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Devices);

TEST_P(Devices, TwoThreadsOpenAndUseOneAtOnce) {
  const auto work = [] { return sum(full(Device::open(GetParam()), {100}, 2)).item(); };
  auto first = std::async(std::launch::async, work);
  auto second = std::async(std::launch::async, work);
  EXPECT_EQ(first.get(), 200);
  EXPECT_EQ(second.get(), 200);
}

TEST_P(Devices, LargeTransfersArriveWhole) {
  const std::vector<float> values = counting(5'000'003);
  EXPECT_EQ(Tensor::from_floats(device(), {5'000'003}, values).to_floats(), values);
}

// Each row takes a whole group.
TEST_P(Devices, MoreGroupsThanOneDimensionHolds) {
  for (const int64_t row_count : {65536, 200000}) {
    const Tensor rows = Tensor::from_floats(device(), {row_count, 1, 1}, counting(row_count));
    const std::vector<float> sums = sum(broadcast_to(rows, {row_count, 2, 2}), 1).to_floats();
    for (int64_t i = 0; i < 2 * row_count; ++i) ASSERT_EQ(sums[i], i / 2 * 2) << i;
  }
}

TEST_P(Devices, AWriteWaitsForQueuedWorkThatReadsTheOldValues) {
  const Tensor input = zeros(device(), {50000});
  Tensor doubled;
  const Graph graph = Graph::capture(device(), [&] { doubled = input * 2; });
  std::vector<Tensor> results;
  for (int round = 0; round < 20; ++round) {
    input.write_floats(std::vector(50000, static_cast<float>(round)));
    graph.replay();
    // The temporary's memory goes back to the pool, and the next round's upload takes it.
    results.push_back(doubled + Tensor::from_floats(device(), {50000}, input.to_floats()));
    results.push_back(input +
                      Tensor::from_floats(device(), {50000}, std::vector(50000, 2.0F * round)));
  }
  for (size_t i = 0; i < results.size(); ++i) EXPECT_THAT(results[i].to_floats(), Each(i / 2 * 3));
}

TEST_P(Devices, AReplayReusesItsMemoryAndSeesNewInputs) {
  const Tensor state = zeros(device(), {1024});
  const Graph graph = Graph::capture(device(), [&] {
    Tensor x = state;
    for (int i = 0; i < 600; ++i) x = x + 1;
    copy_into(state, x);
  });
  EXPECT_THAT(state.to_floats(), Each(0));
  graph.replay();
  graph.replay();
  EXPECT_THAT(state.to_floats(), Each(1200));
  EXPECT_EQ(graph.memory_bytes(), 2 * 4096);

  std::map<std::string, int> launches;
  device().observe([&](std::string_view kernel, double seconds) {
    launches[std::string(kernel)] += seconds >= 0;
  });
  graph.replay();
  device().observe({});
  EXPECT_EQ(launches, (std::map<std::string, int>{{"arithmetic", 600}, {"copy_flat", 1}}));
  EXPECT_THAT(state.to_floats(), Each(1800));
}

TEST_P(Devices, ACaptureCannotTouchTheHost) {
  const Tensor x = zeros(device(), {});
  EXPECT_THAT(error_from([&] { Graph::capture(device(), [&] { x.item(); }); }),
              HasSubstr("while a graph is being captured"));
  EXPECT_EQ((x + 1).item(), 1);
}

TEST_P(Devices, RunningOutOfMemoryGivesTheNeedAndLeavesItUsable) {
  const auto too_much = [] { zeros(device(), {1 << 20, 1 << 20}); };
  const auto message = AllOf(HasSubstr(device().name() + " has "), HasSubstr("needs 4.0 TiB"));
  EXPECT_THAT(error_from(too_much), message);
  EXPECT_THAT(error_from([&] { Graph::capture(device(), too_much); }), message);
  EXPECT_EQ(sum(full(device(), {4}, 1)).item(), 4);
}

TEST_P(Devices, Gpt2sEmbeddingUnderA128MiBBindingLimit) {
  const Device limited = device({.max_binding_bytes = 128 << 20});
  const Tensor ranks = Tensor::from_floats(limited, {50257, 1}, counting(50257));
  const Tensor table = contiguous(broadcast_to(ranks, {50257, 768}));
  const Tensor rows = embedding(table, Tensor::from_ids(limited, {2}, std::array{50256, 1}));
  EXPECT_THAT(max(rows, 1).to_floats(), ElementsAre(50256, 1));
  for (const int64_t row_count : {1, 5}) {
    const Tensor x = zeros(limited, {row_count, 768});
    copy_into(slice(x, 1, 765, 768), full(limited, {}, 1));
    const Tensor logits = linear(x, table);
    const std::vector<float> last = slice(logits, 0, row_count - 1, row_count).to_floats();
    for (int i = 0; i < 50257; ++i) ASSERT_EQ(last[i], 3 * i);
  }
}

TEST_P(Devices, MoreLogitsThan2To31) {
  constexpr int64_t row_count = 43008;
  constexpr int64_t width = 50257;
  const DeviceInfo info = device().info();
  if (info.is_software ||
      device().runtime().backend().free_bytes().value_or(SIZE_MAX) < (size_t{10} << 30)) {
    GTEST_SKIP() << "needs 10 GiB of free memory, and a driver that is not emulated";
  }
  const DType dtype = info.stores_bf16 ? DType::bf16 : DType::f32;
  const Tensor last = cast(random_normal({1, width}, Random(device(), 1).next()), dtype);
  Tensor logits;
  const std::string refusal =
      error_from([&] { logits = zeros(device(), {row_count, width}, dtype); });
  if (!logits.defined()) GTEST_SKIP() << refusal;
  copy_into(slice(logits, 0, row_count - 1, row_count), last);

  const auto last_of = [](const Tensor& x) {
    return slice(x, 0, x.size(0) - 1, x.size(0)).to_floats();
  };
  const auto losses = [](const Tensor& x) {
    return score_tokens(x, zeros(device(), {x.size(0)}, DType::i32)).losses;
  };
  EXPECT_NEAR(last_of(losses(logits))[0], losses(last).item(), 1e-5);
  // The order of a sum depends on the row's alignment and on whether rows are few. These keep both.
  const Tensor few = slice(logits, 0, row_count - 1024, row_count) * 1;
  EXPECT_THAT(last_of(losses(logits)),
              ::testing::Pointwise(::testing::FloatEq(), last_of(losses(few))));
  EXPECT_THAT(last_of(softmax(logits)),
              ::testing::Pointwise(::testing::FloatEq(), last_of(softmax(few))));
}

TEST_P(Devices, AStrayWriteIsCaughtByTheGuardBytes) {
  const Device checked = Device::open(GetParam(), {.check_memory = true});
  View view = zeros(checked, {8}).view();
  view.shape = {9};
  copy_into(Tensor(view), zeros(checked, {}));
  EXPECT_THAT(error_from([&] { checked.synchronize(); }), HasSubstr("past the end"));
}

TEST(Submissions, EndAfterABoundedAmountOfWork) {
  const auto launches_until_full = [](size_t size_bytes, int64_t work = 0) {
    Block block;
    const Launch launch{.arguments = {{Argument::Kind::input, {}, {&block, 0, size_bytes}}},
                        .work = work};
    int count = 0;
    for (Batch batch({.max_launch_work = 1000}); !batch.is_full(); ++count) batch.add(launch);
    return count;
  };
  EXPECT_LE(launches_until_full(4), 256);
  EXPECT_LE(launches_until_full(256 << 20), 4);
  EXPECT_EQ(launches_until_full(4, 100), 5);
}

TEST(Submissions, ALostDeviceIsAnError) {
  EXPECT_THAT(error_from([] { vulkan::check(VK_ERROR_DEVICE_LOST, "finish its work"); }),
              HasSubstr("the device was lost"));
}

TEST(Names, AMissingDeviceIsAnErrorAndAutoIsNeverSoftware) {
  EXPECT_THAT(error_from([] { Device::open("vulkan:99"); }), HasSubstr("vulkan:99 is unavailable"));
  EXPECT_THAT(error_from([] { Device::open("tpu"); }), HasSubstr("unknown device 'tpu'"));
  EXPECT_FALSE(Device::best().info().is_software);
}

}  // namespace
}  // namespace ingot::testing
