#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>

#include "bindings.h"
#include "ingot/embed.h"
#include "ingot/error.h"

namespace ingot::python {
namespace {

using Texts = std::vector<std::string>;

/// Python's threads take turns at it.
class LoadedEmbedder {
 public:
  LoadedEmbedder(const ModelSource& source, const Model& model)
      : tokenizer_(Tokenizer::load(source)),
        embedder_(model, EmbeddingRules::read(source, model.config())) {}

  Matrix embed(const Texts& texts, const std::string& prompt_name, int64_t dimensions) {
    const EmbeddingRules& rules = embedder_.rules();
    if (rules.scores) throw Error("this model scores pairs of texts, so use score");
    return run(texts, dimensions, [&](const std::string& text) {
      return rules.encode(tokenizer_, text, prompt_name);
    });
  }

  Matrix score(const std::string& query, const Texts& texts) {
    const EmbeddingRules& rules = embedder_.rules();
    if (!rules.scores) throw Error("score needs a cross-encoder");
    return run(texts, 0,
               [&](const std::string& text) { return rules.encode_pair(tokenizer_, query, text); });
  }

 private:
  template <typename Encode>
  Matrix run(const Texts& texts, int64_t dimensions, const Encode& encode) {
    std::vector<Passage> passages;
    std::vector<float> values;
    {
      const nb::gil_scoped_release unlocked;
      std::ranges::transform(texts, std::back_inserter(passages), encode);
      const std::scoped_lock turn(mutex_);
      values = embedder_(passages, dimensions);
    }
    if (const auto count = std::ranges::count_if(passages, &Passage::is_cut); count > 0) {
      warn(nb::str("{} texts have over {} tokens, and the model reads only their start")
               .format(count, embedder_.rules().max_tokens));
    }
    return to_matrix(std::move(values), dimensions > 0 ? dimensions : embedder_.rules().width);
  }

  Tokenizer tokenizer_;
  Embedder embedder_;
  std::mutex mutex_;
};

LoadedEmbedder* load_embedder(const std::filesystem::path& name, const std::string& device_name,
                              const std::optional<std::string>& dtype) {
  const ModelSource source(name);
  const Device device = Device::open(device_name);
  return new LoadedEmbedder(
      source, load_model(source, device, {.dtype = dtype_for(device, dtype), .trainable = false}));
}

}  // namespace

void bind_embedder(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<LoadedEmbedder>(module, "Embedder")
      .def("embed", &LoadedEmbedder::embed, "texts"_a, nb::kw_only(), "prompt_name"_a = "",
           "dimensions"_a = 0)
      .def("score", &LoadedEmbedder::score, "query"_a, "texts"_a);
  module.def("load_embedder", load_embedder, "name"_a, nb::kw_only(), "device"_a = "auto",
             "dtype"_a = nb::none(), nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ingot::python
