// Trains a small convolutional network on noisy strokes, and tries it on new ones.

#include "stroke_classifier.h"

#include <ingot/ingot.h>
#include <ingot/math.h>

#include <array>
#include <iostream>
#include <random>

namespace {

constexpr int64_t count = 64;
constexpr int64_t edge = 12;

/// Pictures, and their directions.
std::pair<ingot::Tensor, ingot::Tensor> draw_strokes(const ingot::Device& device, uint32_t seed) {
  constexpr std::array<int64_t, 4> steps{1, edge, edge + 1, edge - 1};
  std::mt19937 dice(seed);
  std::vector<float> pixels(count * edge * edge);
  for (float& pixel : pixels) pixel = static_cast<float>(dice() % 100) / 400;
  std::vector<int32_t> directions(count);
  for (int64_t i = 0; i < count; ++i) {
    directions[i] = static_cast<int32_t>(i % 4);
    const auto row = static_cast<int64_t>(2 + dice() % 8);
    const auto column = static_cast<int64_t>(2 + dice() % 8);
    for (int64_t along = -2; along <= 2; ++along)
      pixels[(i * edge + row) * edge + column + along * steps[directions[i]]] = 1;
  }
  return {ingot::Tensor::from_floats(device, {count, 1, edge, edge}, pixels),
          ingot::Tensor::from_ids(device, {count}, directions)};
}

}  // namespace

int main() {
  const auto device = ingot::Device::best();
  const StrokeClassifier model(ingot::ParameterSource::random(device, /*seed=*/1));
  ingot::AdamW optimizer(model.parameters(), {.learning_rate = 2e-2F});
  for (uint32_t step = 1; step <= 60; ++step) {
    const auto [pictures, directions] = draw_strokes(device, step);
    cross_entropy(model(pictures), directions).backward();
    optimizer.step();
  }
  const auto [pictures, directions] = draw_strokes(device, 0);
  std::cout << sum(equal(argmax(model(pictures), 1), directions)).item() << " of " << count
            << " new strokes are right\n";
}
