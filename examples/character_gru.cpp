// Usage: character_gru FILE
// Teaches a GRU a line, saves it in FILE, and has a second one that loads it write the line.

#include "character_gru.h"

#include <ingot/ingot.h>
#include <ingot/math.h>
#include <ingot/tensor_files.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw ingot::Error("usage: character_gru FILE");
  const std::string line = "the quick brown fox jumps over a lazy dog";
  const auto length = std::ssize(line) - 1;
  const auto device = ingot::Device::best();
  const auto ids = ingot::Tensor::from_ids(device, {1, length + 1},
                                           std::vector<int32_t>(line.begin(), line.end()));

  const CharacterGru model(ingot::ParameterSource::random(device, /*seed=*/1), 32);
  ingot::AdamW optimizer(model.parameters(), {.learning_rate = 2e-2F});
  const auto step = ingot::Graph::capture(device, [&] {
    ingot::RecurrentMemory memory;
    cross_entropy(model(slice(ids, 1, 0, length), memory), slice(ids, 1, 1, length + 1)).backward();
    optimizer.step();
  });
  for (int i = 0; i < 150; ++i) step.replay();
  save_parameters(model, argv[1]);

  const CharacterGru writer(ingot::ParameterSource::random(device, /*seed=*/2), 32);
  load_parameters(writer, argv[1]);
  const ingot::NoGrad no_grad;
  ingot::RecurrentMemory memory;
  ingot::Tensor last = slice(ids, 1, 0, 1);
  for (int64_t i = 0; i <= length; ++i) {
    std::cout << static_cast<char>(last.to_ids()[0]);
    last = argmax(writer(last, memory), -1);
  }
  std::cout << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
