// No step takes more launches than it did at commit 1e2f163, where this file gave these counts.

#include <gtest/gtest.h>

#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

struct Counts {
  int64_t prefill;
  int64_t decoding;
};

struct Released {
  const char* family;
  Counts on_host;
  Counts on_gpu;
  int64_t training;  ///< Every device had as many.
};

const std::vector<Released> released{
    {"gpt2", {50, 26}, {50, 26}, 141},     {"llama", {58, 30}, {40, 18}, 146},
    {"mistral", {58, 30}, {40, 18}, 146},  {"qwen2", {58, 30}, {40, 18}, 166},
    {"qwen3", {58, 30}, {40, 18}, 166},    {"granite", {77, 40}, {51, 20}, 158},
    {"lfm2", {51, 27}, {37, 17}, 140 + 1},  // The convolution transposes its taps, to read faster.
};

int64_t launches_of(const Device& device, const std::function<void()>& work) {
  int64_t count = 0;
  device.observe([&](std::string_view, double) { ++count; });
  work();
  device.observe({});
  return count;
}

Model model_of(const Device& device, std::string_view family) {
  ModelConfig config = small_config(family);
  config.context = 80;
  if (family == "granite") config.multipliers = {3, 0.5F, 0.2F, 2};
  return small_model(device, config);
}

class Launches : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Launches);

TEST_P(Launches, OfGenerationAreNoMoreThanTheReleases) {
  // The portable kernels are the same on every GPU.
  const Device own = device({.portable_only = true});
  for (const auto& [family, on_host, on_gpu, training] : released) {
    const Model model = model_of(own, family);
    const ParameterSource held([&](const std::string& name, const Shape&, Initial) {
      return std::ranges::find(model.named_parameters(), name, &NamedTensor::name)->tensor.detach();
    });
    Sequence sequence(Model(model.config(), held), model.config().context);
    const Counts& most = own.info().is_host ? on_host : on_gpu;
    EXPECT_LE(launches_of(own, [&] { sequence.append(random_ids(70)); }), most.prefill) << family;
    EXPECT_LE(launches_of(own, [&] { sequence.append(random_ids(1)); }), most.decoding) << family;
  }
}

TEST(TrainingLaunches, AreNoMoreThanTheReleases) {
  const Device cpu = shared_device("cpu");
  for (const Released& each : released) {
    TrainingStep step(model_of(cpu, each.family), {.batch = 1, .context = 8});
    const Batch batch{random_ids(8), random_ids(8)};
    EXPECT_LE(launches_of(cpu, [&] { step.run(batch, 0); }), each.training) << each.family;
  }
}

}  // namespace
}  // namespace ingot::testing
