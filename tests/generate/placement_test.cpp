// Models on several devices, against one pass of the whole model on the CPU.

#include "ingot/placement.h"

#include <gmock/gmock.h>

#include <fstream>

#include "ingot/adapter.h"
#include "ingot/evaluate.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/mixed_models.h"
#include "support/one_pass.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

LoadOptions to_run_in(DType dtype) { return {.dtype = dtype, .trainable = false}; }

/// A small model, whole on the CPU and in a folder.
struct Saved {
  explicit Saved(const ModelConfig& config) : whole(small_model(shared_device("cpu"), config)) {
    save_model(whole, folder.path());
  }

  /// The layers take these places in turn.
  Model load(const Device& first, const std::vector<LayerPlace>& places,
             DType dtype = DType::f32) const {
    Placement placement{first};
    for (int64_t layer = 0; layer < whole.config().layer_count; ++layer)
      placement.layers.push_back(places[layer % places.size()]);
    return load_model(folder.path(), placement, to_run_in(dtype));
  }

  Model whole;
  TemporaryFolder folder;
};

class Placements : public DeviceTest {
 protected:
  /// The same hardware with a memory and a queue of its own, as a second GPU has.
  static Device twin() { return device({.check_memory = true}); }
  static Device host() { return shared_device("cpu", {.threads = 2, .check_memory = true}); }

  static std::vector<LayerPlace> over_host() { return {{device(), host()}, {host(), host()}}; }
  static std::vector<LayerPlace> over_twin() { return {{twin(), host()}, {device(), device()}}; }

  static void expect_logits_of_the_whole(const Saved& saved, const Model& model, double error) {
    const std::vector<int32_t> ids = random_ids(30);
    EXPECT_LT(relative_error(logits_of(model, ids), logits_of(saved.whole, ids)), error);
    EXPECT_LT(error_of_pieces(model, {1, 1, 70, 1, 11}), error);
  }
};
INSTANTIATE_ON_DEVICES(Placements);

TEST_P(Placements, GiveTheLogitsOfTheWholeModel) {
  std::vector<const char*> families{"mistral", "qwen3_5_moe_text"};
  if (!device().info().is_software) {
    families.insert(families.end(), {"qwen3_moe", "gemma3_text", "gpt_oss", "nemotron_h",
                                     "deepseek_v3", "lfm2_moe"});
  }
  for (const char* family : families) {
    SCOPED_TRACE(family);
    ModelConfig config = mixed_config(family, 90);
    // Some folders can only give a shared expert the width of the others.
    if (config.extras.shared_expert_width > 0)
      config.extras.shared_expert_width = config.extras.expert_width;
    const Saved saved(config);
    expect_logits_of_the_whole(saved, saved.load(device(), over_host()), 1e-5);
    expect_logits_of_the_whole(saved, saved.load(device(), over_twin()), 1e-5);
  }
}

TEST_P(Placements, AGpuFetchesTheExpertsForALongPrompt) {
  for (const char* family : {"qwen3_moe", "gpt_oss", "nemotron_h"}) {
    SCOPED_TRACE(family);
    const Saved saved(mixed_config(family, 270));
    const Model model = saved.load(device(), {{device(), host()}});
    Sequence sequence(model, 260);
    int host_launch_count = 0;
    host().observe([&](std::string_view, double) { ++host_launch_count; });
    sequence.append(random_ids(260));
    host().observe({});
    EXPECT_EQ(host_launch_count > 0, device().info().is_host);
    EXPECT_LT(error_of_pieces(model, {260, 1}), 1e-5);
    if (device().info().is_software) break;
  }
}

TEST_P(Placements, LayersThatShareKeysStayTogether) {
  const Saved saved(mixed_config("gemma4_text", 90));
  expect_logits_of_the_whole(saved, saved.load(device(), {{host(), host()}}), 1e-5);
  EXPECT_THAT(error_from([&] { saved.load(device(), over_host()); }),
              HasSubstr("layers 0 to 3 share keys and values"));
}

TEST_P(Placements, SixteenBitsStayCloseBesideTheHost) {
  const DType dtype = device().info().supports(DType::bf16) ? DType::bf16 : DType::f16;
  ModelConfig config = mixed_config("qwen3_5_moe_text", 90);
  // With all of them chosen, rounding cannot send a token to other experts.
  config.extras.chosen_expert_count = config.extras.expert_count;
  const Saved saved(config);
  for (const std::vector<LayerPlace>& places : {over_host(), over_twin()}) {
    expect_logits_of_the_whole(saved, saved.load(device(), places, dtype),
                               dtype == DType::bf16 ? 3e-2 : 4e-3);
  }
}

TEST_P(Placements, RepliesInABatchHaveTheScoresOfEachAlone) {
  const Saved saved(mixed_config("qwen3_5_moe_text", 120));
  for (const std::vector<LayerPlace>& places : {over_host(), over_twin()}) {
    Engine engine(saved.load(device(), places), std::nullopt, {.sequences = 3, .speculate = 2});
    if (!device().info().is_software) engine.warm_up();
    int done_count = 0;
    for (const int length : {3, 90, 9, 20}) {
      const std::vector<int32_t> prompt = random_ids(length, length);
      engine.submit(prompt, {.max_tokens = 6, .log_probabilities = 0},
                    [&, prompt](const Generation& reply) {
                      expect_scores_of_one_pass(saved.whole, prompt, reply);
                      done_count += reply.ids.size() == 6 ? 1 : 0;
                    });
    }
    while (engine.step()) {
    }
    EXPECT_EQ(done_count, 4);
  }
}

TEST_P(Placements, AnAdapterFollowsItsLayersIntoACapturedEvaluation) {
  const Saved saved(mixed_config("mistral"));
  const Model adapted = add_adapter(saved.whole);
  for (const auto& [name, tensor] : adapted.trainable_parameters()) {
    if (name.ends_with("lora_b")) copy_into(tensor, full(tensor.device(), tensor.shape(), 0.05F));
  }
  const TemporaryFolder adapter;
  save_adapter(adapted, adapter.path());
  const auto loss_of = [](const Model& model) {
    return Evaluator(model, 2, 8)(random_ids(49)).loss;
  };
  const double expected = loss_of(adapted);
  ASSERT_GT(std::abs(loss_of(saved.whole) - expected), 1e-3);
  EXPECT_NEAR(loss_of(load_adapter(saved.load(device(), over_host()), adapter.path())), expected,
              1e-5 * expected);
}

TEST_P(Placements, TheHostReadsItsWeightsFromTheFile) {
  const Saved saved(mixed_config("mistral"));
  const Model model = saved.load(device(), over_host());
  const auto first_of_layer_1 = [&] {
    const auto& parameters = model.named_parameters();
    return std::ranges::find(parameters, "blocks.1.down.weight", &NamedTensor::name)
        ->tensor.to_floats()[0];
  };
  ASSERT_NE(first_of_layer_1(), 0);
  const auto path = saved.folder / "model.safetensors";
  const std::string blank(file_size(path), '\0');
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << blank;
  EXPECT_EQ(first_of_layer_1(), 0);
}

TEST_P(Placements, TrainingAndWrongPlacementsAreRefused) {
  const Saved saved(mixed_config("mistral"));
  const Model model = saved.load(device(), over_host());
  const auto error_of_loading = [&](const std::vector<LayerPlace>& layers, bool trainable) {
    return error_from([&] {
      load_model(saved.folder.path(), Placement{device(), layers}, {.trainable = trainable});
    });
  };
  EXPECT_THAT(error_of_loading(over_host(), true), HasSubstr("cannot be trained"));
  EXPECT_THAT(error_from([&] { add_adapter(model); }), HasSubstr("cannot be trained"));
  EXPECT_THAT(error_of_loading({{host(), host()}}, false), HasSubstr("the placement has 1 layers"));
  EXPECT_THAT(
      error_from([&] { model.layer_states(Tensor::from_ids(device(), {1, 2}, random_ids(2))); }),
      HasSubstr("layer_states needs a model that is on one device"));
}

TEST_P(Placements, AnEngineKeepsWithinItsCap) {
  const Saved saved(mixed_config("mistral", 4096));
  const std::vector<Device> devices{device()};
  const LoadOptions options = to_run_in(DType::f32);
  const Placement placement = place_model(saved.folder.path(), devices, options, {.context = 1024});
  ASSERT_FALSE(placement.is_spread());
  const Model model = load_model(saved.folder.path(), placement, options);
  const auto& [own, weight_bytes, state_bytes, working_bytes] = placement.uses.at(0);
  EXPECT_EQ(weight_bytes, sizeof(float) * model.parameter_count());

  const size_t cap = weight_bytes + state_bytes + working_bytes;
  EXPECT_EQ(Engine(model, std::nullopt, {.memory_bytes = cap}).options().context, 1024);
  EXPECT_THAT(
      error_from([&] { Engine(model, std::nullopt, {.context = 1025, .memory_bytes = cap}); }),
      HasSubstr("--memory allows"));
}

}  // namespace
}  // namespace ingot::testing
