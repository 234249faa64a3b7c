#include "train/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.h"
#include "core/hash.h"
#include "model/config_file.h"
#include "train/metrics.h"
#include "train/weight_hashes.h"

namespace ingot {
namespace {

constexpr const char* version_key = "ingot_checkpoint_version";
constexpr const char* version = "2";
constexpr const char* first_version = "1";
constexpr const char* metrics_key = "metrics";
constexpr const char* batch_key = "--batch";
constexpr const char* context_key = "--context";
// The first release's checkpoints lack it.
constexpr const char* matrices_key = "frozen weights (--from) with matrices";

std::string value_or(const Metadata& metadata, const std::string& key, const char* fallback) {
  return metadata.contains(key) ? metadata.at(key) : fallback;
}

/// A checkpoint lacks the frozen weights.
Metadata frozen_settings(const Model& model) {
  const std::optional<WeightHashes> hashes = hash_frozen_weights(model);
  if (!hashes) return {};
  Metadata settings{{"frozen weights (--from, --freeze)", hashes->vectors},
                    {matrices_key, hashes->matrices}};
  if (const Lora* lora = model.adapter()) {
    const std::string layers = fmt::format("{}", fmt::join(lora->layers, ","));
    settings["--lora"] = std::to_string(lora->rank);
    settings["a scale (--lora-alpha, --rslora) of"] = fmt::format("{}", lora->scale());
    settings["--lora-targets"] = fmt::format("of {} layers (hash {:016x})", lora->layers.size(),
                                             stable_hash(bytes_of(layers)));
    if (lora->is_decomposed) settings["--dora"] = "yes";
    std::string scales;
    for (const auto& [layer, size] : lora->own_sizes)
      scales += fmt::format("{} {} {},", layer, size.rank, size.alpha);
    if (!scales.empty())
      settings["--lora-ranks"] = fmt::format("of hash {:016x}", stable_hash(bytes_of(scales)));
  }
  return settings;
}

}  // namespace

Metadata settings_of(const Model& model, const TrainOptions& options) {
  const ModelConfig& config = model.config();
  const StepOptions& step = options.step;
  const Schedule& schedule = options.schedule;
  const auto text = [](const auto& value) { return fmt::format("{}", value); };
  constexpr std::array optimizer_names{"adamw", "sgd", "muon"};
  constexpr std::array decay_names{"cosine", "linear", "constant", "wsd"};
  Metadata settings{
      {"--layers", text(config.layer_count)},
      {"--heads", text(config.head_count)},
      {"--width", text(config.width)},
      {"--activation", text(to_string(config.activation))},
      {"--biases", config.biases ? "yes" : "no"},
      {"--dtype", text(to_string(step.stated_dtype(model.dtype())))},
      {batch_key, text(step.batch)},
      {context_key, text(step.context)},
      // Either may be traded for the other.
      {"--accumulate times the processes", text(step.accumulate * step.share().count)},
      {"--dropout", text(step.dropout)},
      {"--seed", text(step.seed)},
      {"--optimizer", optimizer_names.at(static_cast<size_t>(step.optimizer))},
      {"--beta1", text(step.beta1)},
      {"--beta2", text(step.beta2)},
      {"--weight-decay", text(step.weight_decay)},
      {"--clip", text(step.max_gradient_norm)},
      {"--lr", text(schedule.peak)},
      {"--warmup", text(schedule.warmup_steps)},
      {"--schedule", decay_names.at(static_cast<size_t>(schedule.decay))},
      {"--final-lr-ratio", text(schedule.final_ratio)},
      // Losses over different tokens could not be compared to find the best model.
      {"--eval-tokens", text(options.evaluation_tokens)},
  };
  if (schedule.decay == Decay::late) settings["--decay-share"] = text(schedule.late_share);
  if (step.moments != MomentType::f32)
    settings["--moments"] = step.moments == MomentType::bf16 ? "bf16" : "q8";
  if (std::ranges::count(holdings_of(model, model.trainable_parameters()), DType::bf16,
                         &Holding::dtype) > 0)
    settings["--weights"] = "bf16";
  settings.merge(frozen_settings(model));
  if (step.objective) settings.merge(step.objective->settings());
  return settings;
}

std::optional<RunSizes> sizes_of_run(const Path& folder) {
  const Path path = folder / checkpoint_name;
  if (!is_file(path)) return std::nullopt;
  const Safetensors file = Safetensors::open_file(path);
  RunSizes sizes;
  for (const auto& [key, size] :
       {std::pair(batch_key, &sizes.batch), {context_key, &sizes.context}}) {
    const std::string text = value_or(file.metadata(), key, "");
    std::from_chars(text.data(), text.data() + text.size(), *size);
    // Restoring it will say what is wrong.
    if (*size < 1) return std::nullopt;
  }
  return sizes;
}

void write_checkpoint(const Path& path, const Checkpoint& checkpoint) {
  Metadata metadata = checkpoint.settings;
  metadata[version_key] = version;
  metadata[metrics_key] = to_csv(checkpoint.records);
  StoredTensors tensors;
  for (const auto& [name, tensor] : checkpoint.tensors) tensors[name] = tensor.stored();
  write_safetensors(path, tensors, metadata);
}

const StoredTensor* OpenedCheckpoint::find(const SavedTensor& tensor) const {
  const bool is_first = file_.metadata().at(version_key) == first_version;
  const auto found = file_.tensors().find(is_first ? tensor.first_name : tensor.holding.name);
  return found != file_.tensors().end() ? &found->second : nullptr;
}

OpenedCheckpoint::OpenedCheckpoint(const Path& path, const Metadata& settings,
                                   const std::vector<SavedTensor>& tensors)
    : file_(Safetensors::open_file(path)) {
  const Metadata& metadata = file_.metadata();
  const std::string found = value_or(metadata, version_key, "none");
  if (found != version && found != first_version) {
    fail("{} has checkpoint format {}, and this version of Ingot reads formats {} and {}",
         path.string(), found, first_version, version);
  }

  std::string changes;
  for (const auto& [name, value] : settings) {
    const std::string saved = value_or(metadata, name, "unset");
    if (saved == value || (name == matrices_key && saved == "unset")) continue;
    changes += fmt::format("{}{} {}, not {}", changes.empty() ? "" : "; ", name, saved, value);
  }
  for (const auto& [name, saved] : metadata) {
    if (name.starts_with("--") && !settings.contains(name))
      changes += fmt::format("{}{} {}", changes.empty() ? "" : "; ", name, saved);
  }
  if (!changes.empty()) {
    fail("{} was made with {}. Resume with the same settings, or start again with --overwrite.",
         path.string(), changes);
  }

  records_ = parse_csv(value_or(metadata, metrics_key, ""), path.string());
  if (records_.empty() || records_.back().step < 1)
    fail("{} is damaged: it has no steps", path.string());
  for (const SavedTensor& it : tensors) {
    const StoredTensor* saved = find(it);
    if (saved == nullptr || saved->shape != it.holding.shape() ||
        saved->dtype() != it.holding.dtype()) {
      fail("{} is of another model: it has no tensor {} of shape {}", path.string(),
           it.holding.name, to_string(it.holding.shape()));
    }
  }
}

}  // namespace ingot
