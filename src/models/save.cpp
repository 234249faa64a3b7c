#include "models/save.h"

#include "core/error.h"
#include "models/family.h"
#include "models/gguf_config.h"
#include "models/gguf_names.h"

namespace ingot {
namespace {

/// The name of the bias that would go with `weight`, or nothing if its module never has one.
std::optional<std::string> bias_of(const std::string& weight) {
  const std::string module = weight.substr(0, weight.rfind('.'));
  if (module == "tokens" || module == "positions" || module == "output") return std::nullopt;
  return module + ".bias";
}

/// Adds biases of zero, where the model has none and its family's files always do.
ParameterStream with_placeholders(const ModelConfig& config, const ParameterStream& stream) {
  if (config.biases || !find_family(config.family).always_stores_biases) return stream;
  ParameterStream padded{stream.parameters, [&stream](const TensorOutline& parameter) {
                           return parameter.name.ends_with(".bias")
                                      ? HostTensor::zeros(parameter.dtype, parameter.shape)
                                      : stream.make(parameter);
                         }};
  for (const TensorOutline& weight : stream.parameters) {
    if (const auto bias = bias_of(weight.name)) {
      padded.parameters.push_back({*bias, DType::f32, {weight.shape[0]}});
    }
  }
  return padded;
}

}  // namespace

void write_model(const ModelConfig& config, const ParameterStream& stream, const Path& folder) {
  const Family& family = find_family(config.family);
  const std::string settings = config_text(config);
  const ParameterStream all = with_placeholders(config, stream);
  StoredTensors stored;
  std::map<std::string, TensorOutline> parameters;
  for (const TensorOutline& parameter : all.parameters) {
    const auto [name, transposed] = family.stored_name(parameter.name);
    const Shape& shape = parameter.shape;
    stored[name] = {stored_type(parameter.dtype), transposed ? Shape{shape[1], shape[0]} : shape};
    parameters[name] = parameter;
  }

  make_folders(folder);
  write_safetensors(folder / "model.safetensors", stored, {{"format", "pt"}},
                    [&](const std::string& name, const File& file) {
                      const TensorOutline& parameter = parameters.at(name);
                      HostTensor tensor = all.make(parameter);
                      if (family.stored_name(parameter.name).transposed) {
                        tensor = convert(tensor.stored(), tensor.dtype, true);
                      }
                      file.write(tensor.bytes);
                    });
  write_file(folder / "config.json", settings);
  const Path generation = folder / "generation_config.json";
  if (config.sampling != SamplingDefaults{} || is_file(generation)) {
    write_file(generation, generation_config_text(config));
  }
}

void write_model(const ModelConfig& config, const HostTensors& parameters, const Path& folder) {
  ParameterStream stream{.make = [&](const TensorOutline& it) {
    return convert(parameters.at(it.name).stored(), it.dtype);
  }};
  for (const auto& [name, tensor] : parameters) {
    stream.parameters.push_back(
        {name, is_quantized(tensor.dtype) ? DType::f32 : tensor.dtype, tensor.shape});
  }
  write_model(config, stream, folder);
}

void write_gguf_model(const ModelConfig& config, const ParameterStream& stream,
                      GgufMetadata metadata, const Path& path) {
  write_gguf_config(config, metadata);
  const ParameterStream all = with_placeholders(config, stream);
  std::vector<GgufTensor> tensors;
  tensors.reserve(all.parameters.size() + 1);
  for (const auto& [name, dtype, shape] : all.parameters) {
    tensors.push_back({gguf_place(config, name).name, dtype, gguf_shape(shape)});
  }
  const std::vector<float> divisors = gguf_divisors(config);
  if (!divisors.empty()) {
    tensors.push_back({std::string(gguf_rope_divisors), DType::f32, {std::ssize(divisors)}});
  }

  write_gguf(path, metadata, tensors, [&](size_t index, const File& file) {
    if (index == all.parameters.size()) return file.write(std::as_bytes(std::span(divisors)));
    const TensorOutline& parameter = all.parameters[index];
    HostTensor tensor = all.make(parameter);
    const int64_t head_size = gguf_place(config, parameter.name).paired_head_size;
    if (head_size > 0) arrange_pairs(tensor, head_size, RowPairs::neighbours);
    file.write(tensor.bytes);
  });
}

void save_model(const Model& model, const Path& folder) {
  if (model.adapter() != nullptr) fail("the model has an adapter. Save that with save_adapter.");
  write_model(model.config(), read_tensors(model.named_parameters()), folder);
}

}  // namespace ingot
