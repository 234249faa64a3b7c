// Usage: oracle_library DEVICE TYPE FOLDER
// Runs the general ops for test_library.py. Each case's operands are CASE.safetensors in FOLDER,
// and a module's parameters CASE.weights. CASE.results gets the result, and the gradients of its
// sum with the weights "dy".

#include <ingot/convolution.h>
#include <ingot/ingot.h>
#include <ingot/losses.h>
#include <ingot/math.h>
#include <ingot/recurrent.h>
#include <ingot/tensor_files.h>

#include <fstream>

#include "examples/character_gru.h"
#include "examples/stroke_classifier.h"

namespace {

using namespace ingot;

struct Operands {
  Tensor x;
  Tensor y;
  Tensor z;
  Tensor ids;
  std::filesystem::path weights;
  std::vector<NamedTensor> parameters = {};

  ParameterSource source() const { return ParameterSource::random(x.device(), 0); }

  template <typename Kind>
  Kind loaded(Kind module) {
    load_parameters(module, weights);
    parameters = module.named_parameters();
    return module;
  }

  Tensor through(RecurrentCell cell) {
    const auto [outputs, memory] = loaded(RecurrentLayer(source(), cell, 5, 6))(x, {y, z});
    return cell == RecurrentCell::lstm ? outputs + reshape(memory.cell, {-1, 1, 6}) : outputs;
  }
};

using Cases = std::map<std::string, Tensor (*)(Operands&)>;

Cases pointwise_cases() {
  return {
      {"exp", [](Operands& it) { return exp(it.x); }},
      {"log", [](Operands& it) { return log(it.x); }},
      {"sqrt", [](Operands& it) { return sqrt(it.x); }},
      {"rsqrt", [](Operands& it) { return rsqrt(it.x); }},
      {"cube", [](Operands& it) { return pow(it.x, 3); }},
      {"power", [](Operands& it) { return pow(it.x, -0.7F); }},
      {"sin", [](Operands& it) { return sin(it.x); }},
      {"cos", [](Operands& it) { return cos(it.x); }},
      {"tanh", [](Operands& it) { return tanh(it.x); }},
      {"sigmoid", [](Operands& it) { return sigmoid(it.x); }},
      {"softplus", [](Operands& it) { return softplus(it.x); }},
      {"abs", [](Operands& it) { return abs(it.x); }},
      {"steps",
       [](Operands& it) { return stack({sign(it.x), floor(it.x), ceil(it.x), round(it.x)}, -1); }},
      {"clamp", [](Operands& it) { return clamp(it.x, -0.5F, 1); }},
      {"maximum", [](Operands& it) { return maximum(it.x, it.y); }},
      {"minimum", [](Operands& it) { return minimum(it.x, it.y); }},
      {"comparisons",
       [](Operands& it) {
         return stack({equal(it.x, it.y), not_equal(it.x, it.y), less(it.x, it.y),
                       less_equal(it.x, it.y), greater(it.x, it.y), greater_equal(it.x, it.y)},
                      0);
       }},
      {"where", [](Operands& it) { return where(it.ids, it.x, it.y); }},
      {"absolute_error", [](Operands& it) { return mean_absolute_error(it.x, it.y); }},
      {"huber", [](Operands& it) { return huber_loss(it.x, it.y, 0.75F, LossReduction::none); }},
      {"binary", [](Operands& it) { return binary_cross_entropy(it.x, it.y, LossReduction::sum); }},
      {"divergence", [](Operands& it) { return kl_divergence(it.x, it.y.detach()); }},
  };
}

Cases line_cases() {
  return {
      {"min", [](Operands& it) { return min(it.x, 1) + min(it.x); }},
      {"variance", [](Operands& it) { return variance(it.x, 1, true); }},
      {"logsumexp", [](Operands& it) { return logsumexp(it.x, -2); }},
      {"cumsum", [](Operands& it) { return cumsum(it.x, 1); }},
      {"argmax", [](Operands& it) { return ids_as_floats(argmax(it.x, 1)); }},
      {"argmin", [](Operands& it) { return ids_as_floats(argmin(it.x, 0, true)); }},
      {"topk", [](Operands& it) { return topk(it.x, 5, 1).values; }},
      {"gather", [](Operands& it) { return gather(it.x, 1, it.ids); }},
      {"scatter", [](Operands& it) { return scatter(it.x, 1, it.ids, it.y); }},
      {"scatter_add", [](Operands& it) { return scatter_add(it.x, -1, it.ids, it.y); }},
      {"split",
       [](Operands& it) {
         const std::vector<Tensor> parts = split(it.x, {2, 3, 2}, 1);
         return pad(parts[0] * parts[2] + parts[0], 0, 1, 2, 7);
       }},
  };
}

Cases layer_cases() {
  return {
      {"line",
       [](Operands& it) {
         return convolve(it.x, it.y, it.z, {.stride = 2, .padding = 3, .dilation = 2});
       }},
      {"picture",
       [](Operands& it) {
         return convolve(it.x, it.y, it.z, {.stride = 2, .padding = 1, .groups = 2});
       }},
      {"max_pool", [](Operands& it) { return max_pool(it.x, 3, {.stride = 2, .padding = 1}); }},
      {"average_pool", [](Operands& it) { return average_pool(it.x, 3, {.padding = 1}); }},
      {"rnn", [](Operands& it) { return it.through(RecurrentCell::rnn); }},
      {"gru", [](Operands& it) { return it.through(RecurrentCell::gru); }},
      {"lstm", [](Operands& it) { return it.through(RecurrentCell::lstm); }},
      {"character_gru",
       [](Operands& it) {
         RecurrentMemory memory{it.x};
         return it.loaded(CharacterGru(it.source(), 8))(it.ids, memory);
       }},
      {"stroke_classifier",
       [](Operands& it) { return it.loaded(StrokeClassifier(it.source()))(it.x); }},
  };
}

void run_case(const Cases& cases, const std::filesystem::path& path, const Device& device,
              DType dtype) {
  const auto beside = [&](const char* extension) {
    return std::filesystem::path(path).replace_extension(extension);
  };
  std::map<std::string, Tensor> given = load_tensors(path, device);
  const auto operand = [&](const char* name) {
    return given.contains(name) ? cast(given[name].require_grad(), dtype) : Tensor();
  };
  Operands operands{operand("x"), operand("y"), operand("z"), given["ids"], beside("weights")};
  const std::string name = path.stem().string();
  const Tensor result = cast(cases.at(name.substr(0, name.find('-')))(operands), DType::f32);
  if (result.requires_grad()) sum(result * given.at("dy")).backward();

  std::vector<NamedTensor> results{{"result", result}};
  for (const auto& [own, tensor] : operands.parameters) given[own] = tensor;
  for (const auto& [own, tensor] : given) {
    if (tensor.defined() && tensor.grad().defined()) results.push_back({own, tensor.grad()});
  }
  save_tensors(results, beside("results"));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const Device device = Device::open(argv[1], {.check_memory = true});
  const DType dtype = std::string(argv[2]) == "bf16" ? DType::bf16 : DType::f32;
  Cases cases = pointwise_cases();
  cases.merge(line_cases());
  cases.merge(layer_cases());
  for (std::filesystem::path path : std::filesystem::directory_iterator(argv[3])) {
    if (path.extension() != ".safetensors") continue;
    try {
      run_case(cases, path, device, dtype);
    } catch (const Error& error) {
      std::ofstream(path.replace_extension("error")) << error.what();
    }
  }
  device.synchronize();
}
