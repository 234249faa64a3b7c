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
#include "ops/shared/launch.h"
#include "text/gguf_vocabulary.h"

namespace ingot {
namespace {

// Whole blocks of every type.
constexpr int64_t task_elements = 16384;
constexpr int64_t task_rows = task_elements / span_length;
// A larger random matrix is pieced together from a sample, as drawing and quantizing all of it
// would take a minute for a benchmark's model.
constexpr int64_t sample_elements = 1 << 17;
constexpr int64_t sample_piece_elements = 256;

/// Converts a tensor in pieces, on many threads.
class Encoder {
 public:
  Encoder(const HostTensor& source, DType dtype)
      : source_(source), result_(HostTensor::zeros(dtype, source.shape)) {}

  void encode_evenly(ThreadPool& threads) {
    const int64_t total = element_count(source_.shape);
    threads.for_each(divide_up(total, task_elements), 1, [&](size_t task, Scratch& scratch) {
      const int64_t first = static_cast<int64_t>(task) * task_elements;
      encode(first, std::min(task_elements, total - first), nullptr, scratch);
    });
  }

  /// A task goes down one span of columns, so that its metric stays in a near cache.
  void encode_for(const InputProducts& inputs, ThreadPool& threads) {
    std::vector<std::optional<ErrorMetric>> metrics(inputs.size());
    threads.for_each(inputs.size(), 1, [&](size_t span, Scratch&) {
      metrics[span].emplace(inputs[span], group_length(result_.dtype));
    });
    const int64_t width = source_.shape.back();
    const int64_t row_count = element_count(source_.shape) / width;
    const size_t down = divide_up(row_count, task_rows);
    threads.for_each(inputs.size() * down, 1, [&](size_t task, Scratch& scratch) {
      const ErrorMetric& metric = *metrics[task / down];
      const auto column = static_cast<int64_t>(task / down * span_length);
      const auto first = static_cast<int64_t>(task % down) * task_rows;
      for (int64_t row = first; row < std::min(first + task_rows, row_count); ++row)
        encode(row * width + column, metric.size(), &metric, scratch);
    });
  }

  HostTensor take(const std::string& name) {
    if (fits_) return std::move(result_);
    fail("{} has a value that {} cannot hold. Try --type bf16.", name, to_string(result_.dtype));
  }

 private:
  void encode(int64_t first, size_t count, const ErrorMetric* metric, Scratch& scratch) {
    const Scratch::Scope scope(scratch);
    const DType dtype = result_.dtype;
    float* values = scratch.floats(count);
    widen(source_.dtype, &source_.bytes[size_of(source_.dtype, first)], values, count);
    std::byte* destination = &result_.bytes[size_of(dtype, first)];
    if (is_quantized(dtype)) {
      if (!quantize(dtype, values, destination, count, metric)) fits_ = false;
      return;
    }
    narrow(dtype, values, destination, count);
    const auto overflows = [](float value) { return std::abs(value) >= 65520; };
    if (dtype == DType::f16 && std::any_of(values, values + count, overflows)) fits_ = false;
  }

  const HostTensor& source_;
  HostTensor result_;
  std::atomic<bool> fits_ = true;
};

/// `inputs` may be null.
HostTensor in_type(HostTensor tensor, const TensorOutline& wanted, const Device& cpu,
                   const InputProducts* inputs = nullptr) {
  if (tensor.dtype == wanted.dtype) return tensor;
  ThreadPool& threads = host_threads(cpu.runtime().backend());
  Encoder encoder(tensor, wanted.dtype);
  if (inputs != nullptr && is_quantized(wanted.dtype)) {
    encoder.encode_for(*inputs, threads);
  } else {
    encoder.encode_evenly(threads);
  }
  return encoder.take(wanted.name);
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
  bool has_new_rows = false;  ///< An adapter replaces the embeddings, and may bring tokens.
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

Importance importance_for(const ConvertOptions& options, StoredModel& stored,
                          const std::map<std::string, StoredParameter>& parameters,
                          const Device& cpu) {
  if (options.calibrate) return options.calibrate();
  if (!options.type || !is_quantized(options.type->dtype)) return {};
  const auto read = [&](const ParameterInfo& info) {
    const StoredParameter& packed = parameters.at(info.name);
    const DType dtype = held_dtype(info.role, packed.dtype(), DType::f32, true);
    const HostTensor values = packed.unpacked(dtype).read({0, info.shape[0]}, dtype);
    stored.release();
    return Tensor::from_bytes(cpu, info.shape, dtype, values.bytes);
  };
  return probe_importance(stored.config(), cpu, read, [&](double share) {
    if (options.on_progress) options.on_progress("probing", share);
  });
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
  if (options.adapter)
    adapter = read_adapter(*options.adapter, {contents.config, contents.stream.parameters});
  Importance importance = importance_for(options, stored, parameters, cpu);
  contents.config = adapter.merged(contents.config);
  contents.has_new_rows = adapter.lora.replaced.contains("tokens.weight");
  if (contents.config.tied_embeddings != stored.config().tied_embeddings) {
    parameters["output.weight"] = parameters.at("tokens.weight");
    importance["output.weight"] = importance["tokens.weight"];
  }
  contents.stream.parameters = outline_of(contents.config, [&](const ParameterInfo& info) {
                                 return parameters.at(info.name).dtype();
                               }).parameters;
  contents.stream.make = [=, adapter = std::move(adapter),
                          importance = std::move(importance)](const TensorOutline& wanted) mutable {
    const StoredParameter parameter = parameters.at(wanted.name).unpacked(wanted.dtype);
    HostTensor tensor = parameter.read({0, parameter.shape[0]}, parameter.dtype());
    stored.release();
    adapter.merge_into(wanted.name, tensor);
    return in_type(std::move(tensor), wanted, cpu, importance[wanted.name].get());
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
                      const std::optional<Tokenizer>& larger,
                      const std::optional<ChatTemplate>& chat_template,
                      const std::optional<TypeMix>& mix) {
  GgufMetadata metadata;
  write_pooling(source, config, metadata);
  if (!with_tokenizer) {
    // llama.cpp then takes the size from vocab_size, and runs on ids alone.
    metadata.set_text("tokenizer.ggml.model", "none");
  } else if (source.is_gguf() && !larger) {
    const Gguf file(source.gguf_path());
    for (const auto& [key, value] : file.metadata()) {
      const bool is_general = key.starts_with("general.") && key != "general.alignment";
      // The template for tools is part of the one that is written below.
      const bool is_named =
          key == "tokenizer.chat_template.tool_use" || key == "tokenizer.chat_templates";
      if (is_general || (key.starts_with("tokenizer.") && !is_named)) metadata.copy(value);
    }
    if (chat_template) metadata.set_text("tokenizer.chat_template", chat_template->text());
  } else {
    write_vocabulary(larger ? *larger : Tokenizer::load(source), chat_template,
                     config.vocabulary_size, metadata);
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

void convert_adapter(const ModelSource& adapter, const ModelSource& base, const Path& destination,
                     DType dtype) {
  if (destination.extension() != ".gguf")
    fail(
        "an adapter converts only to a file that ends in .gguf. To merge it, give BASE OUT "
        "--adapter {}.",
        adapter.name());
  if (!is_floating(dtype))
    fail("an adapter is stored as f32, f16 or bf16, not {}", to_string(dtype));
  if (is_file(destination) && !Gguf(destination)["adapter.type"].present())
    fail("{} is not an adapter, and would be lost. Choose another OUT.", destination.string());
  const ModelConfig config = load_config(base);
  const AdapterSites sites(
      config, outline_of(config, [](const ParameterInfo&) { return DType::f32; }).parameters);
  const HostAdapter read = read_adapter(adapter, sites);
  read.require_plain(adapter.name(), "llama.cpp");
  write_gguf_adapter(sites, read, dtype, destination);
}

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
  // A GGUF's own vocabulary can be copied without being understood.
  std::optional<Tokenizer> loaded;
  const auto tokenizer = [&] {
    return loaded ? *loaded : loaded.emplace(load_tokenizer(source, options.adapter));
  };
  const std::optional<Tokenizer> larger =
      with_tokenizer && contents.has_new_rows ? std::optional(tokenizer()) : std::nullopt;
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
    add_end_of_turn(*chat_template, tokenizer(), config);
  }
  if (is_gguf) {
    const GgufMetadata metadata =
        describe(source, config, with_tokenizer, larger, chat_template, options.type);
    for (const std::string& setting : write_gguf_model(config, stream, metadata, destination)) {
      result.warnings.push_back("llama.cpp does not implement " + setting + " of this model");
    }
    return result;
  }

  const auto embedding_files = read_embedding_files(source);
  const Path staging = folder->staging();
  if (embedding_files.contains("modules.json")) {
    write_embedding_files(embedding_files, staging);
  } else if (declares_pooling(source)) {
    write_embedding_files(
        embedding_files_of(declared_pooling(source).value_or(Pooling::mean), config.width),
        staging);
  }
  if (with_tokenizer) tokenizer().save(staging);
  if (chat_template) chat_template->save(staging);
  write_model(config, stream, staging);
  folder->replace(folder->contents().all_results());
  return result;
}

}  // namespace ingot
