#include <fmt/format.h>

#include <cmath>

#include "command.h"
#include "ingot/graph.h"
#include "ingot/rows.h"
#include "output.h"
#include "timing.h"

namespace ingot::cli {
namespace {

constexpr double timed_seconds = 0.02;
constexpr int64_t widest_norm = 8192;

/// The arrays that every width takes its matrices from.
struct Arrays {
  Arrays(const Device& device, int64_t count, DType dtype) : random(device, 0) {
    for (Tensor* array : {&x, &dy, &y, &dx})
      *array = cast(random_normal({count}, random.next()), dtype);
  }

  Random random;
  Tensor x;
  Tensor dy;
  Tensor y;
  Tensor dx;
};

/// One kernel on one shape. `matrix_count` is how many it must read or write.
struct Pass {
  const char* op;
  const char* direction;
  int matrix_count;
  std::function<void()> run;
};

/// In order, as each backward pass reads what its forward pass wrote.
std::vector<Pass> passes_for(const Arrays& arrays, int64_t width) {
  const Device& device = arrays.x.device();
  const int64_t count = arrays.x.size(0) / width;
  const auto matrix = [&](const Tensor& array) {
    return reshape(slice(array, 0, 0, count * width), {count, width});
  };
  const Tensor x = matrix(arrays.x);
  const Tensor dy = matrix(arrays.dy);
  const Tensor y = matrix(arrays.y);
  const Tensor dx = matrix(arrays.dx);
  const Tensor ids = Tensor::from_ids(device, {count}, random_ids(count, width));
  const Tensor scores = Tensor::empty(device, {count, 4});
  const Tensor ones = full(device, {count}, 1);
  std::vector<Pass> passes{
      {"softmax", "forward", 2, [=] { rows::softmax(x, y); }},
      {"softmax", "backward", 3, [=] { rows::softmax_backward(y, dy, dx); }},
      {"log_softmax", "forward", 2, [=] { rows::log_softmax(x, y); }},
      {"log_softmax", "backward", 3, [=] { rows::log_softmax_backward(y, dy, dx); }},
      {"cross_entropy", "forward", 1, [=] { rows::cross_entropy(x, ids, scores); }},
      {"cross_entropy", "backward", 2,
       [=] { rows::cross_entropy_backward(x, ids, scores, ones, dx); }},
      {"cross_entropy", "fused", 2, [=] { rows::cross_entropy_fused(dx, ids, scores, 1); }}};
  if (width > widest_norm) return passes;

  const auto vector = [&] { return random_normal({width}, arrays.random.next()); };
  rows::Norm norm{
      .x = x, .weight = vector(), .y = y, .statistics = Tensor::empty(device, {count, 2})};
  rows::NormGradient gradient{
      .x = x,
      .weight = norm.weight,
      .statistics = norm.statistics,
      .dy = dy,
      .dx = dx,
      .dweight = vector(),
      .workspace = Tensor::empty(device, {rows::norm_workspace_size(device, width)})};
  passes.push_back({"rms_norm", "forward", 2, [=] { rows::rms_norm(norm); }});
  passes.push_back({"rms_norm", "backward", 3, [=] { rows::rms_norm_backward(gradient); }});
  norm.bias = vector();
  gradient.dbias = vector();
  passes.push_back({"layer_norm", "forward", 2, [=] { rows::layer_norm(norm); }});
  passes.push_back({"layer_norm", "backward", 3, [=] { rows::layer_norm_backward(gradient); }});
  return passes;
}

double median_seconds(const Device& device, const std::function<void()>& work,
                      double seconds = timed_seconds) {
  const Graph graph = Graph::capture(device, work);
  return time_work(device, [&] { graph.replay(); }, seconds).median_seconds;
}

class BenchRows final : public Command {
 public:
  Flags flags() override {
    return {
        count_flag("--elements", element_count_, 1,
                   "In each matrix (default: 2^28, or 2^24 on a CPU)"),
        {"--width", "N", "Of the rows; repeatable (default: seven from 128 to 151936)",
         [this](const std::string& value) { widths_.push_back(parse_count("--width", value, 1)); },
         false, Repeats::joined}};
  }

  int run(const CommonOptions& common) override {
    const Device device = common.open_device();
    const DeviceInfo& info = device.info();
    const DType dtype = common.dtype_for(device);
    if (element_count_ == 0)
      element_count_ = int64_t{1} << (info.is_host || info.is_software ? 24 : 28);
    if (widths_.empty()) widths_ = {128, 768, 1024, 4096, 8192, 50257, 151936};
    if (std::ranges::max(widths_) > element_count_)
      throw UsageError("--elements must be at least each --width");

    const Arrays arrays(device, element_count_, dtype);
    // A GPU's clock falls while kernels are compiled, so that is done first, and not observed.
    const KernelObserver observer = device.observe({});
    for (const int64_t width : widths_) {
      for (const Pass& pass : passes_for(arrays, width)) pass.run();
    }
    double limit = copy_rate(device, element_count_);
    device.observe(observer);

    Json cells = Json::array();
    for (const int64_t width : widths_) {
      for (const Pass& pass : passes_for(arrays, width)) {
        const double seconds = median_seconds(device, pass.run);
        const int64_t whole_rows = element_count_ - element_count_ % width;
        const auto bytes = static_cast<double>(whole_rows * size_of(dtype) * pass.matrix_count);
        cells.push_back({{"op", pass.op},
                         {"direction", pass.direction},
                         {"width", width},
                         {"seconds", seconds},
                         {"bytes", bytes}});
      }
    }
    // The clock may still have been rising at the first copy.
    const KernelObserver paused = device.observe({});
    limit = std::max(limit, copy_rate(device, element_count_));
    device.observe(paused);
    for (Json& cell : cells)
      cell["share_of_copy"] = cell["bytes"].get<double>() / cell["seconds"].get<double>() / limit;
    const Json report{{"device", device.name()},        {"hardware", info.hardware},
                      {"dtype", to_string(dtype)},      {"elements", element_count_},
                      {"copy_bytes_per_second", limit}, {"cells", cells}};
    common.json ? print_json(report) : print_text(describe(report));
    return 0;
  }

 private:
  std::string describe(const Json& report) const {
    std::string text = fmt::format(
        "{} on {} ({}): % of a copy's {:.0f} GB/s\n{:24}", report["dtype"].get<std::string>(),
        report["device"].get<std::string>(), report["hardware"].get<std::string>(),
        report["copy_bytes_per_second"].get<double>() / 1e9, "width");
    for (const int64_t width : widths_) text += fmt::format("{:7}", width);
    std::vector<std::string> lines;
    for (const Json& cell : report["cells"]) {
      const std::string name = fmt::format("{:14}{:10}", cell["op"].get<std::string>(),
                                           cell["direction"].get<std::string>());
      auto line = std::ranges::find_if(lines, [&](const auto& it) { return it.starts_with(name); });
      if (line == lines.end()) line = lines.insert(line, name);
      line->resize(name.size() + 7 * (std::ranges::find(widths_, cell["width"].get<int64_t>()) -
                                      widths_.begin()),
                   ' ');
      *line += fmt::format("{:7.0f}", 100 * cell["share_of_copy"].get<double>());
    }
    for (const std::string& line : lines) text += "\n" + line;
    return text + "\n";
  }

  int64_t element_count_ = 0;
  std::vector<int64_t> widths_;
};

}  // namespace

std::unique_ptr<Command> bench_rows_command() { return std::make_unique<BenchRows>(); }

}  // namespace ingot::cli
