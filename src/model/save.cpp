#include "model/save.h"

#include <algorithm>

#include "core/error.h"
#include "model/config_file.h"
#include "model/decoder.h"
#include "model/family.h"
#include "model/gguf_config.h"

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

/// The whole tensor that has the parameter, with any others that share it.
HostTensor make_stored(const ModelConfig& config, FileFormat format, const ParameterStream& stream,
                       const TensorOutline& parameter) {
  const Family& family = find_family(config.family);
  const auto [name, arrangement] = family.place_of(config, parameter.name, format);
  if (arrangement.share) {
    HostTensor whole = HostTensor::zeros(parameter.dtype, *arrangement.shape);
    for (TensorOutline other : stream.parameters) {
      const Place place = family.place_of(config, other.name, format);
      other.dtype = whole.dtype;
      if (place.name == name) place.arrangement.put_share(stream.make(other), whole);
    }
    return whole;
  }
  if (arrangement.suits(parameter.dtype)) return arrangement.stored(stream.make(parameter));
  TensorOutline exact = parameter;
  exact.dtype = DType::f32;
  return convert(arrangement.stored(stream.make(exact)).stored(), parameter.dtype);
}

/// One tensor of a folder: a parameter, or a matrix of its stack.
struct Slab {
  const TensorOutline* parameter;
  int64_t index = 0;
  int64_t count = 1;
};

}  // namespace

void write_model(const ModelConfig& config, const ParameterStream& stream, const Path& folder) {
  const Family& family = find_family(config.family);
  const auto place_of = [&](const TensorOutline& it) {
    return family.place_of(config, it.name, FileFormat::folder);
  };
  const std::string settings = config_text(config);
  const ParameterStream all = with_placeholders(config, stream);
  StoredTensors stored;
  std::map<std::string, Slab> slabs;
  for (const TensorOutline& parameter : all.parameters) {
    const Place place = place_of(parameter);
    const Shape shape = place.arrangement.stored_shape(parameter.shape);
    const int64_t count = place.is_stack() ? shape[0] : 1;
    for (int64_t index = 0; index < count; ++index) {
      const std::string name = place.is_stack() ? place.name_of(index) : place.name;
      stored[name] = {stored_type(parameter.dtype),
                      {shape.begin() + (place.is_stack() ? 1 : 0), shape.end()}};
      slabs[name] = {&parameter, index, count};
    }
  }

  // The stacks of one layer take turns in the file, so each is held until its last matrix.
  std::map<const TensorOutline*, std::pair<HostTensor, int64_t>> held;
  make_folders(folder);
  write_safetensors(
      folder / "model.safetensors", stored, {{"format", "pt"}},
      [&](const std::string& name, const File& file) {
        const Slab& slab = slabs.at(name);
        auto& [tensor, written_count] = held[slab.parameter];
        if (written_count == 0)
          tensor = make_stored(config, FileFormat::folder, all, *slab.parameter);
        const size_t size_bytes = tensor.bytes.size() / slab.count;
        file.write(std::span(tensor.bytes).subspan(slab.index * size_bytes, size_bytes));
        if (++written_count == slab.count) held.erase(slab.parameter);
      });
  write_file(folder / "config.json", settings);
  const Path generation = folder / "generation_config.json";
  if (config.sampling != SamplingDefaults{} || config.end_tokens.size() > 1 ||
      !config.extras.other_generation.empty() || is_file(generation)) {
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

std::vector<std::string> write_gguf_model(const ModelConfig& config, const ParameterStream& stream,
                                          GgufMetadata metadata, const Path& path) {
  const GgufWriter written = write_gguf_config(config, metadata);
  const ParameterStream all = with_placeholders(config, stream);
  std::vector<const TensorOutline*> firsts;  // Of the parameters in each tensor.
  std::vector<GgufTensor> tensors;
  for (const TensorOutline& parameter : all.parameters) {
    const Place place =
        find_family(config.family).place_of(config, parameter.name, FileFormat::gguf);
    if (std::ranges::count(tensors, place.name, &GgufTensor::name) > 0) continue;
    firsts.push_back(&parameter);
    tensors.push_back(
        {place.name, parameter.dtype, place.arrangement.stored_shape(parameter.shape)});
  }
  for (const auto& [name, values] : written.rope_tensors)
    tensors.push_back({name, DType::f32, {std::ssize(values)}, std::as_bytes(std::span(values))});

  write_gguf(path, metadata, tensors, [&](size_t index, const File& file) {
    if (index >= firsts.size()) return file.write(tensors[index].bytes);
    file.write(make_stored(config, FileFormat::gguf, all, *firsts[index]).bytes);
  });
  return written.unfollowed;
}

void add_end_of_turn(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                     ModelConfig& config) {
  std::optional<int32_t> id;
  try {
    id = tokenizer.find(chat_template.end_of_turn());
  } catch (const Error&) {
    // A template that cannot be rendered is still saved, and has taught nothing.
    return;
  }
  if (id && tokenizer.is_special(*id) && *id < config.vocabulary_size &&
      std::ranges::count(config.end_tokens, *id) == 0) {
    config.end_tokens.push_back(*id);
  }
}

void save_model(const Model& model, const Path& folder) {
  if (model.decoder().peers()) fail("a model that processes divide cannot be saved");
  model.decoder().require_whole("save_model");
  if (model.adapter() != nullptr) fail("the model has an adapter. Save that with save_adapter.");
  if (std::ranges::count(model.parameters(), DType::fp8, &Tensor::dtype) > 0)
    fail("a model with fp8 weights cannot be saved. Load it without them.");
  write_model(model.config(), read_tensors(model.named_parameters()), folder);
}

}  // namespace ingot
