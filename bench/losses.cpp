// For curves.py: trains FOLDER/model on FOLDER/rows.bin, which holds `[step, row, context + 1]` i32
// ids, and prints each step's loss.

#include <fstream>
#include <iostream>

#include "ingot/ingot.h"

namespace {

using namespace ingot;

// As in curves.py.
constexpr int64_t rows = 32;
constexpr float peak_rate = 3e-4F;
constexpr float warm_up_steps = 50;

void train(const std::filesystem::path& folder, const Device& device) {
  const Model model = load_model(folder / "model", device, {.dtype = DType::bf16});
  const int64_t context = model.config().context;
  TrainingStep training(model, {.batch = rows, .context = context});
  std::ifstream file(folder / "rows.bin", std::ios::binary);
  std::vector<int32_t> row(context + 1);
  Batch batch;
  int step = 0;
  while (file.read(reinterpret_cast<char*>(row.data()), 4 * std::ssize(row))) {
    batch.inputs.insert(batch.inputs.end(), row.begin(), row.end() - 1);
    batch.targets.insert(batch.targets.end(), row.begin() + 1, row.end());
    if (std::ssize(batch.inputs) < rows * context) continue;
    training.run(batch, peak_rate * std::min(static_cast<float>(++step) / warm_up_steps, 1.0F));
    std::cout << training.take_results().back().loss << '\n';
    batch = {};
  }
}

}  // namespace

int main(int argument_count, char** arguments) {
  if (argument_count != 3) {
    std::cerr << "usage: bench_losses FOLDER DEVICE\n";
    return 2;
  }
  try {
    train(arguments[1], Device::open(arguments[2]));
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
