#include "bench_model.h"

#include <fmt/format.h>

#include <random>

#include "core/owned.h"
#include "core/philox.h"
#include "model/adapter_bank.h"
#include "text/utf8.h"

namespace ingot::cli {

Flags BenchModel::flags() {
  return {model_flag(name_),
          type_flag(type_, "Of the random weights, if MODEL is a config.json (default: f16)")};
}

Model BenchModel::load(const CommonOptions& common, EngineFlags& engine) {
  Model model = name_.ends_with(".json") ? load_random(common, engine)
                                         : engine.load(common, open_source(name_));
  vocabulary_size_ = model.config().vocabulary_size;
  return model;
}

Model BenchModel::load_random(const CommonOptions& common, EngineFlags& engine) const {
  const Path file = std::filesystem::temp_directory_path() /
                    fmt::format("ingot-bench-{:x}.gguf", std::random_device()());
  const Owned<const Path*> remover(&file, [](const Path* path) {
    std::error_code ignored;
    std::filesystem::remove(*path, ignored);
  });
  convert_model(open_config(name_), file, {.type = type_, .random_seed = 0});
  return engine.load(common, file);
}

Json BenchModel::describe(const Model& model) {
  return {{"device", model.device().name()},
          {"hardware", model.device().info().hardware},
          {"dtype", to_string(model.dtype())}};
}

std::string BenchModel::title(const Model& model) const {
  return fmt::format("{} in {} on {} ({})\n", name_, to_string(model.dtype()),
                     model.device().name(), model.device().info().hardware);
}

Tokenizer BenchModel::tokenizer_for(const Model& model) {
  constexpr char32_t first = 0x10000;
  std::string characters;
  for (int64_t id = 0; id < model.config().vocabulary_size; ++id) characters += to_utf8(first + id);
  return Tokenizer::from_characters(characters);
}

Model BenchModel::with_random_adapters(const Model& model, int64_t count, int64_t rank) {
  uint32_t state = 1;
  const auto draw = [&](Shape shape) {
    HostTensor factor = HostTensor::zeros(DType::f32, std::move(shape));
    for (float& value :
         std::span(reinterpret_cast<float*>(factor.bytes.data()), element_count(factor.shape))) {
      state = state * 1664525 + 1013904223;
      value = static_cast<float>(static_cast<int32_t>(state)) * 0x1p-37F;
    }
    return factor;
  };
  std::vector<std::string> names;
  std::vector<HostAdapter> adapters(count, {{.rank = rank, .alpha = static_cast<float>(rank)}});
  const AdapterSites sites = sites_of(model);
  for (HostAdapter& adapter : adapters) {
    names.push_back(std::to_string(names.size()));
    for (const auto& [layer, shape] : sites.layers) {
      if (is_table(layer)) continue;
      adapter.lora.layers.insert(layer);
      adapter.tensors[layer + ".lora_a"] = draw({rank, shape[1]});
      adapter.tensors[layer + ".lora_b"] = draw({shape[0], rank});
    }
  }
  return model.with_bank(std::make_shared<AdapterBank>(model, names, adapters));
}

std::vector<int32_t> BenchModel::random_ids(int64_t count) {
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids)
    id = static_cast<int32_t>(philox(0, {drawn_++, 0, 0, 0})[0] % vocabulary_size_);
  return ids;
}

}  // namespace ingot::cli
