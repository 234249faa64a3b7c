#include "bench_model.h"

#include <fmt/format.h>

#include <random>

#include "core/owned.h"
#include "core/philox.h"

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

std::vector<int32_t> BenchModel::random_ids(int64_t count) {
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids)
    id = static_cast<int32_t>(philox(0, {drawn_++, 0, 0, 0})[0] % vocabulary_size_);
  return ids;
}

}  // namespace ingot::cli
