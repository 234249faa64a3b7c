#include <fmt/format.h>

#include "command.h"
#include "ingot/graph.h"
#include "ingot/ops.h"
#include "output.h"
#include "timing.h"

namespace ingot::cli {
namespace {

constexpr double timed_seconds = 0.2;

struct Projection {
  const char* name;
  int64_t inputs;
  int64_t outputs;
};

constexpr std::array projections{Projection{"qkv", 768, 2304}, Projection{"attention", 768, 768},
                                 Projection{"up", 768, 3072}, Projection{"down", 3072, 768}};

Json measure(const char* layer, const char* pass, const Tensor& a, const Tensor& b) {
  Tensor product;
  const Graph graph = Graph::capture(a.device(), [&] { product = matmul(a, b); });
  const Timing timing = time_work(a.device(), [&] { graph.replay(); }, timed_seconds);
  const auto operations = static_cast<double>(2 * a.element_count() * b.size(1));
  return {{"layer", layer},
          {"pass", pass},
          {"m", a.size(0)},
          {"n", b.size(1)},
          {"k", a.size(1)},
          {"seconds", timing.median_seconds},
          {"tflops", operations / timing.median_seconds / 1e12}};
}

class BenchMatmul final : public Command {
 public:
  Flags flags() override {
    return {count_flag("--tokens", token_count_, 1, "Rows of activations")};
  }

  int run(const CommonOptions& common) override {
    const Device device = common.open_device();
    const DType dtype = common.dtype_for(device);
    const Random random(device, 0);
    const auto draw = [&](const Shape& shape) {
      return cast(random_normal(shape, random.next()), dtype);
    };

    Json products = Json::array();
    for (const auto& [name, inputs, outputs] : projections) {
      const Tensor x = draw({token_count_, inputs});
      const Tensor weight = draw({outputs, inputs});
      const Tensor dy = draw({token_count_, outputs});
      products.push_back(measure(name, "forward", x, transpose(weight)));
      products.push_back(measure(name, "input gradient", dy, weight));
      products.push_back(measure(name, "weight gradient", transpose(dy), x));
    }
    if (common.json) {
      print_json({{"device", device.name()},
                  {"hardware", device.info().hardware},
                  {"dtype", to_string(dtype)},
                  {"products", products}});
      return 0;
    }
    print_text(fmt::format("{} on {} ({})\n{:>34}{:>7}{:>7}{:>10}{:>10}\n", to_string(dtype),
                           device.name(), device.info().hardware, "m", "n", "k", "ms", "TFLOP/s"));
    for (const Json& row : products) {
      print_text(fmt::format("{:11}{:16}{:7}{:7}{:7}{:10.3f}{:10.4g}\n",
                             row["layer"].get<std::string>(), row["pass"].get<std::string>(),
                             row["m"].get<int64_t>(), row["n"].get<int64_t>(),
                             row["k"].get<int64_t>(), 1e3 * row["seconds"].get<double>(),
                             row["tflops"].get<double>()));
    }
    return 0;
  }

 private:
  int64_t token_count_ = 16384;
};

}  // namespace

std::unique_ptr<Command> bench_matmul_command() { return std::make_unique<BenchMatmul>(); }

}  // namespace ingot::cli
