#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "ingot/sequence.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

/// The largest error of the logits after each piece, against one pass in f32 on the CPU.
double worst_error(const Model& model, CacheType cache,
                   const std::vector<std::vector<int>>& readings) {
  const int64_t context = model.config().context;
  const std::vector<int32_t> ids = random_ids(context);
  const std::vector<float> expected =
      logits_of(small_model(shared_device("cpu"), model.config()), ids);
  Sequence sequence(model, context, cache);
  double worst = 0;
  for (const std::vector<int>& pieces : readings) {
    sequence.clear();
    for (const int count : pieces) {
      const std::vector<float> logits =
          sequence.append(std::span(ids).subspan(sequence.size(), count));
      const double error = relative_error(
          logits,
          std::span(expected).subspan((sequence.size() - 1) * logits.size(), logits.size()));
      if (std::isnan(error)) return error;
      worst = std::max(worst, error);
    }
  }
  return worst;
}

/// Frozen, as for inference, so that a GPU puts its weights together.
Model frozen_model(const Device& device, const ModelConfig& config, DType dtype = DType::f32) {
  const Model source = small_model(device, config);
  const ParameterSource frozen([&](const std::string& name, const Shape& shape, Initial) {
    const Tensor x = std::ranges::find(source.named_parameters(), name, &NamedTensor::name)->tensor;
    return cast(x.detach(), shape.size() == 2 ? dtype : DType::f32);
  });
  return {config, frozen, dtype};
}

class Cache : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Cache);

TEST_P(Cache, AnyWayOfReadingGivesTheLogitsOfOnePass) {
  for (const char* family : {"gpt2", "qwen2", "qwen3", "granite", "lfm2"}) {
    ModelConfig config = small_config(family);
    config.context = 600;
    if (config.family == "granite") config.multipliers = {3, 0.5F, 0.2F, 2};
    // The first reading spans two chunks, and leaves keys behind that the second must not see.
    // What was never written is NaN.
    EXPECT_LT(worst_error(frozen_model(device({.check_memory = true}), config),
                          CacheType::automatic, {{590, 1, 1, 7, 1}, {1, 1, 5, 1, 30, 1}}),
              1e-5)
        << family;
  }
}

TEST_P(Cache, HeadsOfAnySizeInAModelThatIsBeingTrained) {
  for (const int64_t head_size : {2, 20, 64, 128, 264}) {
    ModelConfig config = small_config("qwen3");
    config.width = 30;
    config.head_size = head_size;
    config.context = 300;
    EXPECT_LT(worst_error(small_model(device({.check_memory = true}), config), CacheType::automatic,
                          {{200, 1, 90, 1}}),
              1e-5)
        << head_size;
  }
}

// Each bound is a few times the type's rounding error: 2^-11, 1/254 of a head's peak, 2^-4, 2^-8.
TEST_P(Cache, NarrowTypesStayClose) {
  ModelConfig config = small_config("qwen3");
  config.context = 300;
  const std::vector<std::vector<int>> readings{{1, 1, 40, 1, 250, 1}};
  const Model model = frozen_model(device({.check_memory = true}), config);
  EXPECT_LT(worst_error(model, CacheType::f16, readings), 2e-3);
  EXPECT_LT(worst_error(model, CacheType::q8, readings), 2e-2);
  EXPECT_LT(worst_error(model, CacheType::fp8, readings), 0.1);
  for (const DType dtype : {DType::bf16, DType::f16}) {
    if (!device().info().supports(dtype)) continue;
    EXPECT_LT(worst_error(frozen_model(device(), config, dtype), CacheType::automatic, readings),
              dtype == DType::bf16 ? 3e-2 : 4e-3);
  }
}

}  // namespace
}  // namespace ingot::testing
