// Trains through the public API alone, for test_training.py to compare with PyTorch.
//
// FOLDER holds `model/` and `batches.txt`: the rows and the context, then for each step its
// learning rate, inputs and targets. This adds two model folders: `gradients/`, whose weights are
// the first batch's gradients, and `trained/`. It prints each step's loss and gradient norm.
// If FOLDER also holds `adapter/`, only that is trained, and there is no `gradients/`.

#include <cstdio>
#include <fstream>
#include <iostream>

#include "ingot/ingot.h"

namespace {

using namespace ingot;

struct Step {
  float learning_rate = 0;
  Batch batch;
};

std::vector<Step> read_steps(const std::filesystem::path& path, StepOptions& options) {
  std::ifstream file(path);
  file >> options.batch >> options.context;
  std::vector<Step> steps;
  for (Step step; file >> step.learning_rate; steps.push_back(step)) {
    for (std::vector<int32_t>* ids : {&step.batch.inputs, &step.batch.targets}) {
      ids->resize(options.token_count());
      for (int32_t& id : *ids) file >> id;
    }
  }
  return steps;
}

void replace_weights_by_gradients(const Model& model, const Batch& batch, const Shape& shape) {
  // Small gradients would round to zero in f16. A power of two changes nothing else.
  const float scale = model.dtype() == DType::f16 ? 1024 : 1;
  const Tensor inputs = Tensor::from_ids(model.device(), shape, batch.inputs);
  const Tensor targets = Tensor::from_ids(model.device(), shape, batch.targets);
  const Graph graph = Graph::capture(model.device(), [&] {
    (cross_entropy(model(inputs), targets) * scale).backward();
    for (const auto& [name, parameter] : model.trainable_parameters()) {
      copy_into(parameter, parameter.grad() / scale);
      parameter.clear_grad();
    }
  });
  graph.replay();
}

void run(const std::filesystem::path& folder, const Device& device, DType dtype,
         OptimizerKind optimizer) {
  StepOptions options{.optimizer = optimizer};
  const std::vector<Step> steps = read_steps(folder / "batches.txt", options);

  const bool adapts = std::filesystem::exists(folder / "adapter");
  if (!adapts) {
    const Model gradients = load_model(folder / "model", device, {.dtype = dtype});
    replace_weights_by_gradients(gradients, steps.at(0).batch, {options.batch, options.context});
    save_model(gradients, folder / "gradients");
  }

  Model model = load_model(folder / "model", device, {.dtype = dtype, .trainable = !adapts});
  if (adapts) model = load_adapter(model, folder / "adapter", {.trainable = true});
  TrainingStep training(model, options);
  for (const Step& step : steps) training.run(step.batch, step.learning_rate);
  for (const auto& [loss, norm] : training.take_results()) std::printf("%.9g %.9g\n", loss, norm);
  adapts ? save_adapter(model, folder / "trained") : save_model(model, folder / "trained");
}

}  // namespace

int main(int argument_count, char** arguments) {
  if (argument_count != 6) {
    std::cerr << "usage: oracle_steps FOLDER DEVICE DTYPE adamw|muon own|default\n";
    return 2;
  }
  try {
    const DeviceOptions limits{.default_limits = std::string_view(arguments[5]) == "default"};
    run(arguments[1], Device::open(arguments[2], limits), parse_dtype(arguments[3]),
        std::string_view(arguments[4]) == "muon" ? OptimizerKind::muon : OptimizerKind::adamw);
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
