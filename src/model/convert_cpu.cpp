#include "model/convert.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include "core/dtype.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/runtime.h"
#include "device/cpu/cpu_backend.h"
#include "formats/output_folder.h"
#include "ingot/chat.h"
#include "ingot/ops.h"
#include "ingot/tokenizer.h"
#include "model/adapter.h"
#include "model/pooling.h"
#include "model/save.h"
#include "model/stored_model.h"
#include "ops/quantized/quantize.h"
#include "text/gguf_vocabulary.h"

namespace ingot {
namespace {

// Whole blocks of every type.
constexpr int64_t task_elements = 16384;
// A larger random matrix is pieced together from a sample, as drawing and quantizing all of it
// would take a minute for a benchmark's model.
constexpr int64_t sample_elements = 1 << 17;
constexpr int64_t sample_piece_elements = 256;

/// False if the type cannot hold a value.
bool encode(DType dtype, const float* values, std::byte* destination, size_t count,
            const float* importance) {
  if (is_quantized(dtype)) return quantize(dtype, values, destination, count, importance);
  narrow(dtype, values, destination, count);
  const auto overflows = [](float value) { return std::abs(value) >= 65520; };
  return dtype != DType::f16 || std::none_of(values, values + count, overflows);
}

/// `importance` is that of each column, or empty.
HostTensor in_type(HostTensor tensor, const TensorOutline& wanted, const Device& cpu,
                   std::span<const float> importance = {}) {
  if (tensor.dtype == wanted.dtype) return tensor;
  HostTensor result = HostTensor::zeros(wanted.dtype, tensor.shape);
  const int64_t total = element_count(tensor.shape);
  std::atomic<bool> fits = true;
  const auto convert_part = [&](size_t task, Scratch& scratch) {
    const int64_t first = static_cast<int64_t>(task) * task_elements;
    const size_t count = std::min(task_elements, total - first);
    float* values = scratch.floats(count);
    widen(tensor.dtype, &tensor.bytes[size_of(tensor.dtype, first)], values, count);
    float* own = importance.empty() ? nullptr : scratch.floats(count);
    for (size_t i = 0; own != nullptr && i < count; ++i)
      own[i] = importance[(first + i) % importance.size()];
    if (!encode(result.dtype, values, &result.bytes[size_of(result.dtype, first)], count, own))
      fits = false;
  };
  host_threads(cpu.runtime().backend())
      .for_each((total + task_elements - 1) / task_elements, 1, convert_part);
  if (!fits) {
    fail("{} has a value that {} cannot hold. Try --type bf16.", wanted.name,
         to_string(wanted.dtype));
  }
  return result;
}

HostTensor random_tensor(const TensorOutline& wanted, Initial initial, uint64_t seed,
                         const Device& cpu) {
  const int64_t total = element_count(wanted.shape);
  const Shape drawn_shape{std::min(total, sample_elements)};
  const Tensor drawn =
      ParameterSource::random(cpu, seed).get(wanted.name, drawn_shape, initial).tensor;
  const HostTensor sample = in_type(HostTensor::read(drawn), wanted, cpu);
  if (total <= sample_elements) return {wanted.dtype, wanted.shape, sample.bytes};

  HostTensor result = HostTensor::zeros(wanted.dtype, wanted.shape);
  std::mt19937_64 random(seed ^ stable_hash(bytes_of(wanted.name)));
  const size_t piece_bytes = size_of(wanted.dtype, sample_piece_elements);
  for (size_t done = 0; done < result.bytes.size(); done += piece_bytes) {
    const size_t piece = random() % (sample_elements / sample_piece_elements);
    std::copy_n(&sample.bytes[piece * piece_bytes],
                std::min(piece_bytes, result.bytes.size() - done), &result.bytes[done]);
  }
  return result;
}

struct Contents {
  ModelConfig config;
  ParameterStream stream;
  bool has_unused = false;
  std::vector<std::string> warnings = config.extras.warnings;
};

Contents random_contents(const ModelSource& source, uint64_t seed, const Device& cpu) {
  Contents contents{load_config(source)};
  std::map<std::string, Initial> initials;
  const auto note = [&](const ParameterInfo& info) {
    initials[info.name] = info.initial;
    return DType::f16;
  };
  contents.stream.parameters = outline_of(contents.config, note).parameters;
  contents.stream.make = [=](const TensorOutline& wanted) {
    return random_tensor(wanted, initials.at(wanted.name), seed, cpu);
  };
  return contents;
}

Contents stored_contents(const ModelSource& source, const ConvertOptions& options,
                         const Device& cpu) {
  StoredModel stored(source);
  Contents contents{
      .config = stored.config(), .has_unused = stored.has_unused(), .warnings = stored.warnings()};
  std::map<std::string, StoredParameter> parameters;
  const auto take = [&](const ParameterInfo& info) {
    return (parameters[info.name] = stored.take(info.name, info.shape)).dtype();
  };
  contents.stream.parameters = outline_of(contents.config, take).parameters;
  stored.require_all_taken();
  HostAdapter adapter;
  if (options.adapter) {
    adapter = read_adapter(*options.adapter, contents.config,
                           adaptable_layers(contents.stream.parameters));
  }
  Importance importance = options.calibrate ? options.calibrate() : Importance();
  contents.stream.make = [=, adapter = std::move(adapter),
                          importance = std::move(importance)](const TensorOutline& wanted) mutable {
    const StoredParameter parameter = parameters.at(wanted.name).unpacked(wanted.dtype);
    HostTensor tensor = parameter.read({0, wanted.shape[0]}, parameter.dtype());
    stored.release();
    adapter.merge_into(wanted.name, tensor);
    return in_type(std::move(tensor), wanted, cpu, importance[wanted.name]);
  };
  return contents;
}

void choose_types(const ConvertOptions& options, bool is_gguf, Contents& contents) {
  const std::optional<TypeMix>& mix = options.type;
  if (mix && is_gguf) {
    return assign_types(*mix, contents.config, contents.stream.parameters,
                        options.calibrate != nullptr);
  }
  for (TensorOutline& parameter : contents.stream.parameters) {
    if (mix) parameter.dtype = mix->dtype;
    if (is_gguf ? needs_f32_in_gguf(parameter) : is_quantized(parameter.dtype)) {
      parameter.dtype = DType::f32;
    }
  }
}

ParameterStream reporting(const ParameterStream& stream, const ConvertOptions& options) {
  if (!options.on_progress) return stream;
  double total = 0;
  for (const TensorOutline& it : stream.parameters)
    total += static_cast<double>(element_count(it.shape));
  return {stream.parameters, [&, total, done = 0.0](const TensorOutline& wanted) mutable {
            options.on_progress(wanted.name, done / total);
            done += static_cast<double>(element_count(wanted.shape));
            return stream.make(wanted);
          }};
}

bool has_tokenizer(const ModelSource& source) {
  if (!source.is_gguf()) return source.find("tokenizer.json") || source.find("vocab.json");
  return Gguf(source.gguf_path())["tokenizer.ggml.tokens"].present();
}

GgufMetadata describe(const ModelSource& source, const ModelConfig& config, bool with_tokenizer,
                      const std::optional<ChatTemplate>& chat_template,
                      const std::optional<TypeMix>& mix) {
  GgufMetadata metadata;
  write_pooling(source, config, metadata);
  if (!with_tokenizer) {
    // llama.cpp then takes the size from vocab_size, and runs on ids alone.
    metadata.set_text("tokenizer.ggml.model", "none");
  } else if (source.is_gguf()) {
    const Gguf file(source.gguf_path());
    for (const auto& [key, value] : file.metadata()) {
      const bool is_general = key.starts_with("general.") && key != "general.alignment";
      if (is_general || key.starts_with("tokenizer.")) metadata.copy(value);
    }
    if (chat_template) metadata.set_text("tokenizer.chat_template", chat_template->text());
  } else {
    write_vocabulary(Tokenizer::load(source), chat_template, config.vocabulary_size, metadata);
  }
  if (mix) metadata.set_integer("general.file_type", mix->file_type);
  metadata.set_integer("general.quantization_version", 2);
  return metadata;
}

void refuse_source(const ModelSource& source, const Path& destination) {
  const auto is_destination = [&](const auto& it) { return is_same_file(it.path(), destination); };
  const bool is_source =
      source.is_gguf() ? std::ranges::any_of(Gguf::open(source).files(), is_destination)
                       : is_same_file(source.require("config.json"), destination / "config.json");
  if (!is_source) return;
  fail("{} is what is being converted. Choose another OUT, or replace it with --overwrite.",
       destination.string());
}

void check_contents(const OutputFolder& folder, bool overwrite) {
  const std::string name = folder.path().string();
  const FolderContents& held = folder.contents();
  folder.refuse_strangers(
      [](std::string_view it) { return is_name_in_run(it) || is_name_in_tokens(it); });
  if (!held.adapter.empty() || !held.tokens.empty()) {
    fail("{} holds {}, which cannot share a folder with this model. Choose another OUT.", name,
         held.adapter.empty() ? "prepared data" : "an adapter");
  }
  if (overwrite || (held.run.empty() && held.of_other_programs.empty())) return;
  fail("{} holds {}. Choose another OUT, or replace it with --overwrite.", name,
       held.run.empty() ? "a model with files that Ingot did not write, such as " +
                              *held.of_other_programs.begin()
                        : "a training run");
}

}  // namespace

Conversion convert_model(const ModelSource& source, const Path& destination,
                         const ConvertOptions& options) {
  const bool is_gguf = destination.extension() == ".gguf";
  if (!is_gguf && options.type && is_quantized(options.type->dtype)) {
    fail("a Hugging Face folder cannot hold {}. Name a file that ends in .gguf.",
         options.type->name);
  }
  if (!options.overwrite) refuse_source(source, destination);
  std::optional<OutputFolder> folder;
  if (!is_gguf) check_contents(folder.emplace(destination), options.overwrite);

  const Device cpu = Device::open("cpu", {.threads = options.threads});
  Contents contents = options.random_seed ? random_contents(source, *options.random_seed, cpu)
                                          : stored_contents(source, options, cpu);
  choose_types(options, is_gguf, contents);
  ModelConfig& config = contents.config;
  const ParameterStream stream = reporting(contents.stream, options);

  Conversion result{stream.parameters, contents.warnings};
  const bool with_tokenizer = !options.random_seed && has_tokenizer(source);
  if (!with_tokenizer && !options.random_seed) {
    result.warnings.push_back(source.name() + " has no tokenizer, so the result takes only ids");
  }
  if (contents.has_unused) {
    result.warnings.push_back("the result has only the text decoder of " + source.name() +
                              ", without its other towers or heads");
  }
  const auto chat_template =
      with_tokenizer ? ChatTemplate::find(source, options.adapter) : std::nullopt;
  if (chat_template && options.adapter && ChatTemplate::find(*options.adapter)) {
    add_end_of_turn(*chat_template, Tokenizer::load(source), config);
  }
  if (is_gguf) {
    const GgufMetadata metadata =
        describe(source, config, with_tokenizer, chat_template, options.type);
    for (const std::string& setting : write_gguf_model(config, stream, metadata, destination)) {
      result.warnings.push_back("llama.cpp does not implement " + setting + " of this model");
    }
    return result;
  }

  if (declares_pooling(source)) {
    result.warnings.emplace_back("only a GGUF keeps the pooling that " + source.name() +
                                 " declares");
  }
  const Path staging = folder->staging();
  if (with_tokenizer) Tokenizer::load(source).save(staging);
  if (chat_template) chat_template->save(staging);
  write_model(config, stream, staging);
  folder->replace(folder->contents().all_results());
  return result;
}

}  // namespace ingot
