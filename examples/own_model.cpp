// Defines a model that is not a transformer, and trains it to tell the two arms of a spiral apart.

#include <ingot/ingot.h>

#include <cmath>
#include <iostream>

class Perceptron : public ingot::Module {
 public:
  Perceptron(const ingot::ParameterSource& source, int64_t width)
      : first_(add(ingot::Linear(source / "first", 2, width, {.standard_deviation = 1}))),
        norm_(add(ingot::LayerNorm(source / "norm", width))),
        second_(add(ingot::Linear(source / "second", width, width))),
        output_(add(ingot::Linear(source / "output", width, 2))) {}

  ingot::Tensor operator()(const ingot::Tensor& points) const {
    const ingot::Tensor hidden = gelu(first_(points));
    return output_(hidden + gelu(second_(norm_(hidden))));
  }

 private:
  ingot::Linear first_;
  ingot::LayerNorm norm_;
  ingot::Linear second_;
  ingot::Linear output_;
};

int main() {
  constexpr int count = 256;
  std::vector<float> coordinates;
  std::vector<int32_t> arms;
  for (int i = 0; i < count; ++i) {
    const float angle = 1 + 8.0F * static_cast<float>(i) / count;
    const float radius = (i % 2 == 0 ? angle : -angle) / 4;
    coordinates.insert(coordinates.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    arms.push_back(i % 2);
  }

  const auto device = ingot::Device::best();
  const auto points = ingot::Tensor::from_floats(device, {count, 2}, coordinates);
  const auto targets = ingot::Tensor::from_ids(device, {count}, arms);
  const Perceptron model(ingot::ParameterSource::random(device, /*seed=*/1), 64);
  ingot::AdamW optimizer(model.parameters(), {.learning_rate = 1e-2F});

  // The step is captured once, and then replayed.
  const auto step = ingot::Graph::capture(device, [&] {
    cross_entropy(model(points), targets).backward();
    optimizer.step();
  });
  for (int i = 0; i < 500; ++i) step.replay();

  std::cout << sum(score_tokens(model(points), targets).correct).item() << " of " << count
            << " points are right\n";
}
