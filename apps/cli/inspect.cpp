#include <fmt/format.h>

#include <sstream>

#include "command.h"
#include "core/error.h"
#include "core/runtime.h"
#include "generate/place_model.h"
#include "memory_need.h"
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

/// Where `run` would put a model, or why it could not.
class PlacementReport {
 public:
  PlacementReport(const ModelOutline& model, const std::vector<Device>& devices,
                  const CommonOptions& common) {
    LoadOptions options = common.load_options(devices.front());
    options.fp8_weights &= devices.front().info().supports(DType::fp8);
    try {
      placement_ = place_outline(model, devices, options, {.memory_bytes = common.memory_bytes});
    } catch (const OutOfMemory& error) {
      obstacle_ = error.what();
    }
  }

  /// Whether the GPUs have no room for some of it.
  bool overflows() const {
    return !placement_ ||
           (placement_->is_spread() && placement_->uses.back().device.info().is_host);
  }

  /// What the first device keeps free for the steps of a model that is spread out.
  size_t working_bytes() const {
    return placement_ && placement_->is_spread() ? placement_->uses.front().working_bytes : 0;
  }

  Json json() const {
    if (!placement_) return {};
    Json devices = Json::array();
    for (const DeviceUse& use : placement_->uses) {
      devices.push_back({{"device", use.device.name()},
                         {"weight_bytes", use.weight_bytes},
                         {"cache_bytes", use.state_bytes},
                         {"working_bytes", use.working_bytes}});
    }
    Json layers = Json::array();
    for (const auto& [device, experts_device] : placement_->layers)
      layers.push_back({{"device", device.name()}, {"experts", experts_device.name()}});
    return {{"devices", devices}, {"layers", layers}};
  }

  std::string text() const { return placement_ ? to_string(*placement_) : "none: " + obstacle_; }

 private:
  std::optional<Placement> placement_;
  std::string obstacle_;
};

/// Whether and how a model fits the first device alone.
class FitReport {
 public:
  FitReport(const ModelOutline& model, const Device& device, const CommonOptions& common,
            const PlacementReport& placement)
      : context_(model.config.context) {
    holding_ = {common.dtype_for(device), common.fp8_weights && device.info().supports(DType::fp8),
                device.info()};
    token_bytes_ = cache_bytes(model, holding_.dtype, 1) - cache_bytes(model, holding_.dtype, 0);
    free_bytes_ = device.runtime().free_bytes();
    if (common.memory_bytes > 0)
      free_bytes_ = std::min(free_bytes_.value_or(SIZE_MAX), common.memory_bytes);
    fit_ = fit_of(model, holding_, free_bytes_.value_or(SIZE_MAX));
    lacks_working_room_ = fit_.fits && placement.overflows();
    fit_.fits &= !placement.overflows();
    if (fit_.fits) return;
    const size_t room_bytes = free_bytes_.value_or(SIZE_MAX);
    types_ = smaller_types(model, holding_,
                           room_bytes - std::min(room_bytes, placement.working_bytes()));
  }

  Json json() const {
    Json types = Json::array();
    for (const auto& [name, fit] : types_) {
      if (!fit.fits) continue;
      types.push_back(
          {{"type", name}, {"weight_bytes", fit.weight_bytes}, {"context", fit.context}});
    }
    return {{"device", holding_.device.name},
            {"dtype", to_string(holding_.dtype)},
            {"weight_bytes", fit_.weight_bytes},
            {"kv_cache_bytes_per_token", token_bytes_},
            {"free_bytes", free_bytes_ ? Json(*free_bytes_) : Json()},
            {"fits", is_known() ? Json(fit_.fits) : Json()},
            {"context", is_known() ? Json(fit_.context) : Json()},
            {"types_that_fit", types}};
  }

  std::string need() const {
    return fmt::format("{} of weights and {} of cache for each token, in {}, with {} free",
                       format_bytes(fit_.weight_bytes), format_bytes(token_bytes_),
                       to_string(holding_.dtype),
                       free_bytes_ ? format_bytes(*free_bytes_) : "an unknown amount");
  }

  std::string verdict() const {
    if (!is_known()) return "unknown, as the device does not say how much memory is free";
    if (fit_.fits) return "yes, " + room(fit_);
    return fmt::format("no: {}. {}", obstacle(), advice());
  }

  const std::string& device_name() const { return holding_.device.name; }

 private:
  bool is_known() const { return free_bytes_ || fit_.oversized_tensor; }

  std::string room(const Fit& fit) const {
    return fit.context == context_
               ? fmt::format("with its whole context of {} tokens", context_)
               : fmt::format("with {} of its context of {} tokens", fit.context, context_);
  }

  std::string obstacle() const {
    if (fit_.oversized_tensor) {
      return fmt::format("{} is over the device's limit of {} for a tensor", *fit_.oversized_tensor,
                         format_bytes(holding_.device.max_buffer_bytes));
    }
    if (lacks_working_room_) return "the weights leave too little room for the cache and the steps";
    return fit_.weight_bytes > free_bytes_
               ? "the weights take more than is free"
               : fmt::format("the weights leave room for only {} tokens", fit_.context);
  }

  std::string advice() const {
    for (const auto& [name, fit] : types_) {
      if (!fit.fits) continue;
      return fmt::format(
          "A {0} GGUF would fit, in {1}, {2}. Download one, or make it with `ingot convert --type "
          "{0}`.",
          name, format_bytes(fit.weight_bytes), room(fit));
    }
    const std::string smallest =
        types_.empty() ? ""
                       : fmt::format("Nor would {}, which takes {}. ", types_.back().name,
                                     format_bytes(types_.back().fit.weight_bytes));
    return smallest + "It needs another --device, or more free memory.";
  }

  int64_t context_;
  Holding holding_;
  size_t token_bytes_ = 0;
  std::optional<size_t> free_bytes_;
  Fit fit_;
  bool lacks_working_room_ = false;
  std::vector<SmallerType> types_;
};

class Inspect final : public Command {
 public:
  Flags flags() override { return {model_flag(model_name_)}; }

  int run(const CommonOptions& common) override {
    const ModelSource source = open_source(model_name_).without_downloading_weights();
    StoredModel weights(source);
    const ModelOutline model = take_outline(weights);
    for (const std::string& warning : weights.warnings()) warn("{}", warning);
    const DType dtype = common.dtype.value_or(DType::f32);
    const size_t held_bytes = weight_bytes(model, {.dtype = dtype});
    const size_t full_cache_bytes = cache_bytes(model, dtype, model.config.context);
    const std::vector<Device> devices = common.open_devices();
    const PlacementReport placement(model, devices, common);
    const FitReport fit(model, devices.front(), common, placement);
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
                  {"weight_bytes", held_bytes},
                  {"kv_cache_bytes", full_cache_bytes},
                  {"training_bytes", training_bytes(model)},
                  {"fit", fit.json()},
                  {"placement", placement.json()},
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
    add_row(
        "memory to run",
        fmt::format("{} of weights and {} for a full KV cache, to compute in {}",
                    format_bytes(held_bytes), format_bytes(full_cache_bytes), to_string(dtype)));
    add_row("memory to train",
            format_bytes(training_bytes(model)) + " with AdamW, and the activations");
    add_row("on " + fit.device_name(), fit.need());
    add_row("fits", fit.verdict());
    std::istringstream lines(placement.text());
    std::string_view label = "placement";
    for (std::string line; std::getline(lines, line);) add_row(std::exchange(label, ""), line);
    print_text(text);
    return 0;
  }

 private:
  std::string model_name_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace ingot::cli
