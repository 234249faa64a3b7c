#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "ingot/nn.h"
#include "ingot/ops.h"
#include "ingot/schedule.h"

namespace ingot::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;

class Network : public Module {
 public:
  explicit Network(const ParameterSource& source)
      : table(add(Embedding(source / "table", 300, 40, 0.5F))),
        norm(add(RmsNorm(source / "norm", 40))),
        head(add(Linear(source / "head" / "last", 40, 3))) {}

  Embedding table;
  RmsNorm norm;
  Linear head;
};

TEST(Module, CollectsItsPartsParametersUnderTheirFullNames) {
  const Network network(ParameterSource::random(Device::open("cpu"), 1));
  std::vector<std::string> names;
  for (const auto& [name, tensor] : network.named_parameters())
    names.push_back(name + to_string(tensor.shape()));
  EXPECT_THAT(names, ElementsAre("table.weight[300, 40]", "norm.weight[40]",
                                 "head.last.weight[3, 40]", "head.last.bias[3]"));
  EXPECT_EQ(network.parameter_count(), 12000 + 40 + 120 + 3);
}

TEST(Module, GradientsReachEveryParameter) {
  const Device device = Device::open("cpu");
  const Network network(ParameterSource::random(device, 1));
  const Tensor ids = Tensor::from_ids(device, {2}, std::array{5, 9});
  sum(network.head(network.norm(network.table(ids)))).backward();
  for (const Tensor& parameter : network.parameters()) {
    EXPECT_GT(sum(parameter.grad() * parameter.grad()).item(), 0);
  }
  EXPECT_THAT(network.parameters().back().grad().to_floats(), Each(2));
}

TEST(Module, NormsStartAsPlainNormalisation) {
  const Device device = Device::open("cpu");
  const ParameterSource source = ParameterSource::random(device, 1);
  const Tensor x = Tensor::from_floats(device, {2}, std::array{1.0F, 7.0F});
  EXPECT_THAT(LayerNorm(source, 2)(x).to_floats(),
              ElementsAre(FloatNear(-1, 1e-5F), FloatNear(1, 1e-5F)));
  EXPECT_THAT(RmsNorm(source, 2)(x).to_floats(),
              ElementsAre(FloatNear(0.2F, 1e-5F), FloatNear(1.4F, 1e-5F)));
}

TEST(ParameterSource, DrawsDependOnTheSeedAndTheName) {
  const Device device = Device::open("cpu");
  const auto draw = [&](uint64_t seed, const char* name) {
    return ParameterSource::random(device, seed).get(name, {10000}, {2, 0.5F}).tensor;
  };
  EXPECT_EQ(draw(1, "a").to_floats(), draw(1, "a").to_floats());
  EXPECT_NE(draw(1, "a").to_floats(), draw(1, "b").to_floats());
  EXPECT_NE(draw(1, "a").to_floats(), draw(2, "a").to_floats());

  // Four standard errors of 10,000 draws.
  const Tensor centred = draw(1, "a") - 2;
  EXPECT_NEAR(mean(centred).item(), 0, 0.02);
  EXPECT_NEAR(std::sqrt(mean(centred * centred).item()), 0.5, 0.015);
}

TEST(Schedule, WarmsUpAndThenDecays) {
  Schedule schedule{.peak = 1, .warmup_steps = 9, .final_ratio = 0.2F};
  EXPECT_FLOAT_EQ(schedule.at(0, 109), 0.1F);
  EXPECT_FLOAT_EQ(schedule.at(8, 109), 0.9F);
  EXPECT_FLOAT_EQ(schedule.at(9, 109), 1);
  EXPECT_FLOAT_EQ(schedule.at(34, 109), 0.6F + 0.4F * std::sqrt(0.5F));
  EXPECT_FLOAT_EQ(schedule.at(109, 109), 0.2F);
  schedule.decay = Decay::linear;
  EXPECT_FLOAT_EQ(schedule.at(34, 109), 0.8F);
  schedule.decay = Decay::constant;
  EXPECT_FLOAT_EQ(schedule.at(108, 109), 1);
}

}  // namespace
}  // namespace ingot::testing
