#include <fmt/format.h>

#include <algorithm>

#include "command.h"
#include "core/error.h"
#include "model/config_file.h"
#include "model/outline.h"
#include "model/stored_model.h"
#include "output.h"

namespace ingot::cli {
namespace {

Json describe(const ModelConfig& config) {
  Json json = {{"family", config.family},
               {"vocabulary_size", config.vocabulary_size},
               {"context", config.context},
               {"width", config.width},
               {"layers", config.layer_count},
               {"heads", config.head_count},
               {"key_value_heads", config.key_value_heads()},
               {"head_size", config.head_width()},
               {"feed_forward_width", config.inner_width()},
               {"activation", to_string(config.activation)},
               {"biases", config.biases},
               {"tied_embeddings", config.tied_embeddings}};
  if (const ModelExtras& extras = config.extras; extras.expert_count > 0) {
    json.update({{"experts", extras.expert_count},
                 {"experts_per_token", extras.chosen_expert_count},
                 {"expert_width", extras.expert_width}});
  }
  return json;
}

/// In bytes, without activations, which depend on the input.
struct MemoryNeed {
  size_t weights = 0;
  size_t cache = 0;
  size_t training = 0;
};

MemoryNeed memory_need(const ModelOutline& model, DType dtype) {
  const int64_t context = model.config.context;
  MemoryNeed need;
  for (const StateSpec& state : model.states) {
    if (const auto* tokens = std::get_if<TokenState>(&state)) {
      const int64_t length = tokens->window > 0 ? std::min(tokens->window, context) : context;
      need.cache += size_of(dtype, 2 * length * tokens->key_head_count * tokens->head_size);
    } else if (const auto* sequence = std::get_if<SequenceState>(&state)) {
      need.cache += size_of(DType::f32, sequence->float_count);
    }
  }
  for (const auto& [name, stored, shape, role] : model.parameters) {
    need.weights += size_of(held_dtype(role, stored, dtype, true), element_count(shape));
    // The weight, its gradient and AdamW's two moments.
    need.training += element_count(shape) * 4 * sizeof(float);
  }
  return need;
}

class Inspect final : public Command {
 public:
  Flags flags() override { return {model_flag(model_name_)}; }

  int run(const CommonOptions& common) override {
    const ModelSource source = open_source(model_name_);
    const ModelOutline model = load_outline(source);
    const StoredModel weights(source);
    for (const std::string& warning : weights.warnings()) warn("{}", warning);
    const DType dtype = common.dtype.value_or(DType::f32);
    const MemoryNeed need = memory_need(model, dtype);
    int64_t parameter_count = 0;
    for (const TensorOutline& it : model.parameters) parameter_count += element_count(it.shape);
    const Json config = describe(model.config);

    if (common.json) {
      Json tensors = Json::array();
      for (const auto& [name, tensor] : weights.tensors()) {
        tensors.push_back({{"name", name}, {"dtype", tensor.type}, {"shape", tensor.shape}});
      }
      print_json({{"config", config},
                  {"parameters", parameter_count},
                  {"dtype", to_string(dtype)},
                  {"weight_bytes", need.weights},
                  {"kv_cache_bytes", need.cache},
                  {"training_bytes", need.training},
                  {"tensors", tensors}});
      return 0;
    }

    std::string text;
    for (const auto& [name, tensor] : weights.tensors()) {
      text += fmt::format("{:44} {:5} {}\n", name, tensor.type, to_string(tensor.shape));
    }
    text += "\n";
    const auto add_row = [&](std::string_view name, const auto& value) {
      text += fmt::format("{:20}{}\n", name, value);
    };
    for (const auto& [name, value] : config.items()) {
      add_row(name, value.is_string() ? value.get<std::string>() : value.dump());
    }
    add_row("parameters", parameter_count);
    add_row("memory to run",
            fmt::format("{} of weights and {} for a full KV cache, to compute in {}",
                        format_bytes(need.weights), format_bytes(need.cache), to_string(dtype)));
    add_row("memory to train", format_bytes(need.training) + " with AdamW, and the activations");
    print_text(text);
    return 0;
  }

 private:
  std::string model_name_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace ingot::cli
