#include "ingot/train.h"

#include <gmock/gmock.h>

#include <limits>

#include "formats/safetensors.h"
#include "ingot/ops.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/full_disk.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"
#include "train/metrics.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// A short run on random tokens, of which ten steps go through the data several times.
struct SmallRun {
  TrainResult train(const Model& model) const {
    return ingot::train(model, tokenizer, data, folder.path(), options);
  }
  void stop_at(int64_t last) {
    options.should_stop = [last](int64_t step) { return step == last; };
  }
  std::string checkpoint() const { return read_file(folder / "checkpoint.ingot"); }

  TemporaryFolder folder;
  Tokenizer tokenizer = Tokenizer::from_characters("\nabcdefghijklmnopqrstuvwxyz");
  TextData data{"random", random_ids(200)};
  TrainOptions options{.step = {.batch = 2, .context = 24},
                       .schedule = {.peak = 0.01F, .warmup_steps = 2},
                       .steps = 10,
                       .evaluate_every = 4};
};

class Resume : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Resume);

TEST_P(Resume, FiveStepsAndFiveMoreGiveTheBitsOfTen) {
  for (const auto& [dtype, optimizer] : {std::pair{DType::bf16, OptimizerKind::adamw},
                                         {DType::f16, OptimizerKind::adamw},
                                         {DType::f32, OptimizerKind::sgd},
                                         {DType::f32, OptimizerKind::muon}}) {
    if (!device().info().supports(dtype)) continue;
    SCOPED_TRACE(to_string(dtype));
    const auto new_model = [&] { return small_model(device(), small_config(), dtype); };
    SmallRun whole;
    SmallRun halves;
    whole.options.step = halves.options.step = {
        .batch = 2, .context = 24, .accumulate = 2, .dropout = 0.2F, .optimizer = optimizer};
    const Model straight = new_model();
    const TrainResult expected = whole.train(straight);

    halves.stop_at(5);
    EXPECT_EQ(halves.train(new_model()).end, TrainEnd::interrupted);
    halves.options.start = StartMode::resume;
    const Model resumed = new_model();
    EXPECT_EQ(halves.train(resumed).best->validation->loss, expected.best->validation->loss);

    EXPECT_NE(all_parameters(straight), all_parameters(new_model()));
    EXPECT_EQ(all_parameters(resumed), all_parameters(straight));
    EXPECT_TRUE(read_file(halves.folder / "model.safetensors") ==
                read_file(whole.folder / "model.safetensors"));
  }
}

class Training : public ::testing::Test, protected SmallRun {
 protected:
  std::string error_from_training() {
    return error_from([&] { train(small_model(device)); });
  }

  Device device = Device::open("cpu");
};

TEST_F(Training, KeepsTheBestModelAndStopsWhenItIsNotBettered) {
  // Random tokens can only be memorised, so the validation loss soon rises.
  options.steps = 1000;
  options.patience = 3;
  const TrainResult result = train(small_model(device));
  EXPECT_EQ(result.end, TrainEnd::no_improvement);
  EXPECT_EQ(result.last.step, result.best->step + 3 * options.evaluate_every);

  const Evaluator evaluate(load_model(folder.path(), device), 1, 24);
  EXPECT_EQ(evaluate(data.validation()).loss, result.best->validation->loss);
  EXPECT_EQ(Tokenizer::load(folder.path()).vocabulary_size(), 27);
  const auto records = parse_csv(read_file(folder / "metrics.csv"), "metrics.csv");
  EXPECT_EQ(records.back().validation->loss, result.last.validation->loss);
  EXPECT_THAT(read_file(folder / "loss.svg"),
              HasSubstr("at step " + std::to_string(result.best->step)));
}

TEST_F(Training, ATimeLimitEndsWithAnEvaluation) {
  options.steps = 1'000'000;
  options.evaluate_every = 0;
  options.max_seconds = 0.05;
  const TrainResult result = train(small_model(device));
  EXPECT_EQ(result.end, TrainEnd::out_of_time);
  EXPECT_EQ(result.best->step, result.last.step);
}

TEST_F(Training, AnEarlyInterruptionLeavesAModelThatResumingCanFinish) {
  stop_at(2);
  const Model model = small_model(device);
  EXPECT_FALSE(train(model).best);
  EXPECT_EQ(all_parameters(load_model(folder.path(), device)), all_parameters(model));

  options.start = StartMode::resume;
  options.steps = 2;
  const TrainResult result = train(small_model(device));
  EXPECT_EQ(result.end, TrainEnd::finished);
  EXPECT_EQ(result.best->step, 2);
}

TEST_F(Training, AnExistingRunIsReplacedOnlyOnRequest) {
  train(small_model(device));
  EXPECT_THAT(error_from_training(), AllOf(HasSubstr("--resume"), HasSubstr("--overwrite")));
  remove_file(folder / "checkpoint.ingot");
  EXPECT_THAT(error_from_training(), HasSubstr("already holds a model"));
  options.start = StartMode::resume;
  EXPECT_THAT(error_from_training(), HasSubstr("no checkpoint to resume from"));
  options.start = StartMode::overwrite;
  EXPECT_EQ(train(small_model(device)).last.step, 10);
}

TEST_F(Training, ResumingRefusesChangesByName) {
  train(small_model(device));
  options.start = StartMode::resume;
  options.step.batch = 3;
  options.schedule.peak = 0.5F;
  data = TextData("other", random_ids(200, 2));
  EXPECT_THAT(error_from_training(), AllOf(HasSubstr("--batch 2, not 3"), HasSubstr("--data"),
                                           HasSubstr("--lr 0.01, not 0.5")));
  write_safetensors(folder / "checkpoint.ingot", {}, {{"ingot_checkpoint_version", "3"}});
  EXPECT_THAT(error_from_training(), HasSubstr("has checkpoint format 3"));
}

TEST_F(Training, AFullDiskLeavesThePreviousCheckpoint) {
  stop_at(5);
  train(small_model(device));
  const std::string saved = checkpoint();
  options.start = StartMode::resume;
  const std::string error = error_from([&] {
    const FullDisk full(saved.size() / 2);
    train(small_model(device));
  });
  EXPECT_THAT(error, AllOf(HasSubstr("cannot write"), HasSubstr("checkpoint.ingot")));
  EXPECT_TRUE(checkpoint() == saved);
  EXPECT_EQ(train(small_model(device)).last.step, 10);
}

TEST_F(Training, ANanLossIsAnErrorThatLeavesTheCheckpointAlone) {
  const Model model = small_model(device);
  options.should_stop = [&](int64_t step) {
    if (step == 6) {
      copy_into(model.parameters().back(),
                full(device, {}, std::numeric_limits<float>::quiet_NaN()));
    }
    return false;
  };
  options.save_every = 4;
  EXPECT_THAT(error_from([&] { train(model); }), HasSubstr("the loss is NaN at step 7"));
  const Safetensors saved = Safetensors::open_file(folder / "checkpoint.ingot");
  EXPECT_EQ(parse_csv(saved.metadata().at("metrics"), "checkpoint").back().step, 4);
}

TEST_F(Training, DataWithAnIdOutsideTheVocabularyIsRefusedAtOnce) {
  std::vector<int32_t> ids = random_ids(200);
  ids[150] = 31;
  data = TextData("bad", ids);
  EXPECT_THAT(error_from_training(), HasSubstr("token id 31"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(Presets, HaveThePublishedSizes) {
  const Device device = Device::open("cpu");
  const ParameterSource unallocated([&](const std::string&, const Shape& shape, Initial) {
    return broadcast_to(zeros(device, {}), shape);
  });
  EXPECT_EQ(Model(find_preset("char-10m").model, unallocated).parameter_count(), 10'745'088);
  EXPECT_EQ(Model(find_preset("gpt2-124m").model, unallocated).parameter_count(), 124'439'808);
  EXPECT_THAT(error_from([] { find_preset("huge"); }), HasSubstr("char-tiny"));
}

}  // namespace
}  // namespace ingot::testing
