#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "formats/file.h"
#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;

class Decoder : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Decoder);

TEST_P(Decoder, LogitsDependOnlyOnEarlierTokensOfTheSameRow) {
  const Model model = small_model(device());
  const std::vector<int32_t> ids = random_ids(48);
  const std::vector<float> both = model(Tensor::from_ids(device(), {2, 24}, ids)).to_floats();
  const std::vector<float> start = logits_of(model, std::span(ids).subspan(24, 7));
  EXPECT_LT(relative_error(std::span(both).subspan(both.size() / 2, start.size()), start), 1e-5);
}

// tests/browser compares the values of both with transformers'.
TEST_P(Decoder, AttentionMapsAreCausalAndKeepRowsApart) {
  const Model model = small_model(device());
  const Tensor ids = Tensor::from_ids(device(), {2, 7}, random_ids(14));
  const Tensor maps = model.attention_maps(ids, 1);
  ASSERT_EQ(maps.shape(), (Shape{2, 2, 7, 7}));
  const std::vector<float> weights = maps.to_floats();
  for (size_t i = 0; i < weights.size(); ++i) EXPECT_EQ(weights[i] > 0, i % 7 <= i / 7 % 7) << i;
  for (const float total : sum(maps, -1).to_floats()) EXPECT_NEAR(total, 1, 1e-5);

  const std::vector<float> alone = model.attention_maps(slice(ids, 0, 1, 2), 1).to_floats();
  EXPECT_LT(relative_error(std::span(weights).last(alone.size()), alone), 1e-5);
  EXPECT_THAT(error_from([&] { model.attention_maps(ids, 2); }),
              HasSubstr("no layer 2; the model's are 0 to 1"));
}

TEST_P(Decoder, TheLastLayerStateIsWhatTheFinalNormReads) {
  const Model model = small_model(device());
  const Tensor ids = Tensor::from_ids(device(), {2, 7}, random_ids(14));
  const std::vector<Tensor> states = model.layer_states(ids);
  ASSERT_EQ(states.size(), 3);
  std::map<std::string, Tensor> parameters;
  for (const auto& [name, tensor] : model.named_parameters()) parameters[name] = tensor;
  const Tensor normed = layer_norm(states.back(), parameters.at("final_norm.weight"),
                                   parameters.at("final_norm.bias"));
  EXPECT_EQ(normed.to_floats(), model.hidden_states(ids).to_floats());
}

TEST_P(Decoder, SavingAndLoadingKeepsTheLogits) {
  for (const bool usual : {true, false}) {
    ModelConfig config = small_config();
    config.biases = config.tied_embeddings = usual;
    config.feed_forward_width = usual ? 0 : 40;
    config.activation = usual ? Activation::gelu_tanh : Activation::silu;
    config.end_tokens = usual ? std::vector{3} : std::vector{3, 4};
    const Model model = small_model(device(), config);
    const TemporaryFolder folder;
    save_model(model, folder.path());

    const Model loaded = load_model(folder.path(), device());
    EXPECT_EQ(all_parameters(loaded), all_parameters(model));
    EXPECT_EQ(logits_of(loaded, random_ids(9)), logits_of(model, random_ids(9)));
    EXPECT_EQ(loaded.config().end_tokens, config.end_tokens);
  }
}

TEST_P(Decoder, InferenceHoldsOnlyMatricesInTheNarrowType) {
  const TemporaryFolder folder;
  const Model model = small_model(device());
  save_model(model, folder.path());
  for (const auto& [dtype, rounding] : {std::pair{DType::bf16, 0x1p-8}, {DType::f16, 0x1p-11}}) {
    if (!device().info().supports(dtype)) continue;
    const Model narrow = load_model(folder.path(), device(), {.dtype = dtype, .trainable = false});
    for (const Tensor& parameter : narrow.parameters()) {
      EXPECT_EQ(parameter.dtype(), parameter.rank() > 1 ? dtype : DType::f32);
      EXPECT_FALSE(parameter.requires_grad());
    }
    // About 36 independent roundings lie between an id and its logits.
    EXPECT_LT(relative_error(logits_of(narrow, random_ids(24)), logits_of(model, random_ids(24))),
              std::sqrt(36) * rounding);
  }
}

TEST_P(Decoder, ALoadedModelLearnsInAPlainLoop) {
  const TemporaryFolder folder;
  save_model(small_model(device()), folder.path());
  const Tensor inputs = Tensor::from_ids(device(), {1, 8}, random_ids(8, 1));
  const Tensor targets = Tensor::from_ids(device(), {1, 8}, random_ids(8, 2));

  auto model = ingot::load_model(folder.path().c_str(), device());
  ingot::AdamW optimizer(model.parameters(), {.learning_rate = 1e-2F});
  std::vector<float> losses;
  for (int step = 0; step < 15; ++step) {
    auto loss = ingot::cross_entropy(model(inputs), targets);
    loss.backward();
    optimizer.step();
    losses.push_back(loss.item());
  }
  EXPECT_LT(losses.back(), losses.front() / 10);
}

TEST(NewModel, ResidualProjectionsStartSmaller) {
  const ModelConfig config{.vocabulary_size = 99, .width = 128, .layer_count = 8, .head_count = 4};
  const Model model(config, ParameterSource::random(Device::open("cpu"), 1));
  for (const auto& [name, tensor] : model.named_parameters()) {
    if (tensor.rank() == 1) continue;
    const bool residual = name.ends_with("down.weight") || name.ends_with("_output.weight");
    EXPECT_NEAR(std::sqrt(mean(tensor * tensor).item()) / (residual ? 0.005 : 0.02), 1, 0.03)
        << name;
  }
}

TEST(NewModel, RefusesWhatCannotWork) {
  const Device device = Device::open("cpu");
  EXPECT_THAT(error_from([&] { small_model(device, {.width = 10, .head_count = 3}); }),
              HasSubstr("width of 10 cannot be split evenly among 3 heads"));
  EXPECT_THAT(error_from([&] { logits_of(small_model(device), random_ids(25)); }),
              HasSubstr("25 tokens and the model's context is 24"));
}

TEST(ModelFolder, AConfigThatDisagreesWithTheWeightsIsExplained) {
  const Device device = Device::open("cpu");
  const TemporaryFolder folder;
  save_model(small_model(device), folder.path());
  const std::string config = read_file(folder / "config.json");
  for (const auto& [setting, message] :
       {std::pair{R"("n_layer": 3)", "transformer.h.2.ln_1.weight, which the weights lack"},
        {R"("n_layer": 1)", "h.1.attn.c_attn.bias, which config.json has no place for"},
        {R"("n_embd": 64)", "wte.weight is [27, 32], but config.json calls for [27, 64]"},
        {R"("tie_word_embeddings": false)", "lm_head.weight, which the weights lack"},
        {R"("n_head": "two")", "n_head is \"two\""},
        {R"("model_type": "mamba")", "family \"mamba\" is not implemented"},
        {R"("activation_function": "mish")", "\"mish\", which is not implemented"},
        {R"("scale_attn_weights": false)", "scale_attn_weights is false"},
        {R"("scale_attn_by_inverse_layer_idx": true)", "scale_attn_by_inverse_layer_idx is true"},
        {R"("add_cross_attention": true)", "add_cross_attention is true"},
        {R"("quantization_config": {"bits": 4})", "quantization_config"}}) {
    // Of two members with one name, the later counts.
    write_file(folder / "config.json", config.substr(0, config.rfind('}')) + "," + setting + "}");
    EXPECT_THAT(error_from([&] { load_model(folder.path(), device); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace ingot::testing
