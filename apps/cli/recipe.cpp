#include "recipe.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/runtime.h"
#include "model/config_file.h"
#include "output.h"
#include "train/training_need.h"

namespace ingot::cli {
namespace {

Flag ranks_flag(std::vector<std::pair<std::string, int64_t>>& target) {
  return repeatable({"--lora-ranks", "PATTERN=RANK,...", "Other ranks for some layers",
                     [&target](const std::string& value) {
                       for (const std::string& item : split_at_commas(value)) {
                         const size_t sign = item.rfind('=');
                         if (sign == std::string::npos)
                           reject_value("--lora-ranks", "PATTERN=RANK,...", value);
                         target.emplace_back(item.substr(0, sign),
                                             parse_count("--lora-ranks", item.substr(sign + 1), 1));
                       }
                     }});
}

}  // namespace

Flag preset_flag(Preset& preset) {
  std::vector<std::pair<std::string, Preset>> choices;
  for (const Preset& choice : presets()) choices.emplace_back(choice.name, choice);
  return choice_flag("--preset", preset, choices,
                     fmt::format("A model and its recipe (default: {})", preset.name));
}

Flag config_flag(Preset& preset, Preset (*recipe_for)(std::string name, ModelConfig)) {
  return {"--config", "FILE", "A new model of any family, in the shape of this config.json",
          [&preset, recipe_for](const std::string& path) {
            preset = recipe_for(path, read_config(JsonValue::read(path)));
          }};
}

Flags architecture_flags(ModelConfig& config) {
  using enum Activation;
  return {
      count_flag("--layers", config.layer_count, 1, "Transformer blocks"),
      count_flag("--heads", config.head_count, 1, "Attention heads"),
      count_flag("--width", config.width, 1, "Size of a token's hidden state"),
      choice_flag<Activation>("--activation", config.activation,
                              {{"gelu", gelu},
                               {"gelu_new", gelu_tanh},
                               {"relu", relu},
                               {"leaky_relu", leaky_relu},
                               {"silu", silu}},
                              "Of the feed-forward layers; gelu_new is GELU through tanh"),
      choice_flag<bool>("--biases", config.biases, {{"yes", true}, {"no", false}},
                        "Whether projections and norms have biases"),
  };
}

Flags step_flags(StepOptions& options) {
  return {
      count_flag("--batch", options.batch, 1, "Rows that go through the model together"),
      count_flag("--context", options.context, 1, "Tokens in a row"),
      count_flag("--accumulate", options.accumulate, 1, "Batches in a step"),
      number_flag("--dropout", options.dropout, below_one, "Dropout probability"),
      switch_flag("--recompute", options.recompute,
                  "Run each layer again in the backward pass, to save memory"),
      {"--offload", "", "Recompute, and keep what that needs in the host's memory",
       [&options](const std::string&) { options.recompute = options.offloads = true; }},
      seed_flag(options.seed, "Decides the initial weights, the batches and dropout"),
      choice_flag<OptimizerKind>("--optimizer", options.optimizer,
                                 {{"adamw", OptimizerKind::adamw},
                                  {"sgd", OptimizerKind::sgd},
                                  {"muon", OptimizerKind::muon}},
                                 "The update rule"),
      choice_flag<MomentType>(
          "--moments", options.moments,
          {{"f32", MomentType::f32}, {"bf16", MomentType::bf16}, {"q8", MomentType::q8}},
          "The type of the optimizer's state"),
      number_flag("--beta1", options.beta1, below_one, "AdamW's first decay, or SGD's momentum"),
      number_flag("--beta2", options.beta2, below_one, "AdamW's second decay"),
      number_flag("--weight-decay", options.weight_decay, unbounded, "Applied to matrices only"),
      number_flag("--clip", options.max_gradient_norm, unbounded,
                  "Largest global gradient norm; 0 turns clipping off"),
  };
}

Flag vocabulary_flag(int64_t& target) {
  return count_flag("--vocabulary", target, 257,
                    "Learn a BPE vocabulary of this size from the data");
}

Flag patterns_flag(std::string name, std::vector<std::string>& target, std::string help) {
  return {std::move(name),
          "PATTERN,...",
          std::move(help),
          [&target](const std::string& value) {
            std::ranges::copy(split_at_commas(value), back_inserter(target));
          },
          false,
          Repeats::joined};
}

Flags lora_flags(LoraChoice& choice) {
  LoraOptions& options = choice.options;
  const Flags details{
      number_flag("--lora-alpha", options.alpha, unbounded,
                  "The adapter is scaled by this over the rank (default: twice the rank)"),
      patterns_flag("--lora-targets", options.targets,
                    "Adapt these layers, such as q_proj,v_proj or all-linear,lm_head"),
      switch_flag("--rslora", options.rank_stabilized, "Divide alpha by the rank's square root"),
      switch_flag("--dora", options.is_decomposed, "Also learn each row's length"),
      ranks_flag(options.ranks),
      patterns_flag("--modules-to-save", options.replaced,
                    "Train these whole, and save them with the adapter")};
  const Flag rank{"--lora", "RANK", "Freeze the model, and train a LoRA adapter",
                  [&choice](const std::string& value) {
                    choice.options.rank = parse_count("--lora", value, 1);
                    choice.is_wanted = true;
                  }};
  return Flags{rank} + watched(details, [&choice](const std::string& name) {
           if (!choice.is_wanted) throw UsageError(name + " needs --lora");
         });
}

ModelConfig config_of(const Preset& preset) {
  ModelConfig config = preset.model;
  config.context = preset.training.step.context;
  if (config.head_size == 0 && config.width % config.head_count != 0) {
    throw UsageError(
        fmt::format("--width {} is not a multiple of --heads {}", config.width, config.head_count));
  }
  return config;
}

Flags storage_flags(StorageChoice& choice) {
  return {
      choice_flag<DType>("--weights", choice.weights, {{"f32", DType::f32}, {"bf16", DType::bf16}},
                         "The type of the weights that are trained, and of their gradients"),
      choice_flag<Streaming>("--stream", choice.streaming,
                             {{"nothing", Streaming::nothing},
                              {"state", Streaming::state},
                              {"weights", Streaming::weights}},
                             "What waits in the host's memory (default: as --memory needs)"),
      switch_flag("--shard", choice.shards,
                  "Under mpirun, each process keeps a share of the weights and their state")};
}

Storage StorageChoice::as_given(const StepOptions& step) const {
  if (step.group && !shards && streaming.value_or(Streaming::nothing) != Streaming::nothing)
    throw UsageError("under mpirun, --stream needs --shard");
  return {weights, shards ? step.group : nullptr, streaming.value_or(Streaming::nothing)};
}

Storage StorageChoice::fitted(const ModelConfig& config, const StepOptions& step,
                              const Device& device, bool may_stream) const {
  Storage storage = as_given(step);
  if (may_stream && !streaming && !step.group && !device.info().is_host)
    storage = fitted_storage(config, step, storage, device);
  device.runtime().require_room(training_need(config, step, storage));
  if (!streaming && storage.streaming != Streaming::nothing) {
    print_note(
        fmt::format("To fit the memory, the optimizer's state {} from the host's\n",
                    storage.streaming == Streaming::state ? "streams" : "and the weights stream"));
  }
  return storage;
}

}  // namespace ingot::cli
