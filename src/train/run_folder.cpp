#include "train/run_folder.h"

#include <utility>

#include "core/error.h"
#include "model/config_file.h"
#include "model/save.h"
#include "train/metrics.h"

namespace ingot {

RunFolder::RunFolder(Path folder, const TrainOptions& options, const Model& model,
                     Tokenizer tokenizer)
    : folder_(std::move(folder)),
      config_(model.config()),
      adaptable_layers_(adaptable_layers(model)),
      adapter_(model.adapter() ? std::optional(*model.adapter()) : std::nullopt),
      chat_template_(options.chat_template),
      unsaved_tokenizer_(std::move(tokenizer)) {
  // A config that cannot be written is then found before the first step.
  if (!adapter_) config_text(config_);
  const StartMode start = options.start;
  const bool has_model = is_file(folder_ / "config.json") || is_file(folder_ / "model.safetensors");
  const bool has_adapter = is_file(folder_ / "adapter_config.json");
  // transformers would apply the one to the other.
  if (adapter_ ? has_model : has_adapter) {
    fail("{} holds {}, and this run makes {}. Choose another --out.", folder_.string(),
         adapter_ ? "a model" : "an adapter", adapter_ ? "an adapter" : "a model");
  }
  const bool has_run = has_checkpoint();
  // The metrics get their first row only after the first checkpoint.
  const Path metrics = folder_ / "metrics.csv";
  const bool ended_early = is_file(metrics) ? read_file(metrics) == to_csv({})
                                            : is_folder(folder_) && !has_model && !has_adapter;
  if (start == StartMode::resume && !has_run && !ended_early) {
    fail("{} has no checkpoint to resume from. Leave out --resume to start a run.",
         folder_.string());
  }
  if (start != StartMode::fresh) return;
  if (has_run) {
    fail("{} already holds a run. Continue it with --resume, or replace it with --overwrite.",
         folder_.string());
  }
  if (has_model || has_adapter) {
    fail("{} already holds {}. Choose another --out, or replace it with --overwrite.",
         folder_.string(), has_model ? "a model" : "an adapter");
  }
}

void RunFolder::start_afresh() const {
  make_folders(folder_);
  // A folder that cannot be written to is then found before the first step.
  write_file(folder_ / "metrics.csv", to_csv({}));
  remove_file(checkpoint_path());
}

void RunFolder::save(Snapshot snapshot) {
  wait();
  // The future keeps its function until it is waited for, so the function lets go of the tensors.
  writing_ = std::async(std::launch::async, [this, held = std::move(snapshot)]() mutable {
    write(std::exchange(held, {}));
  });
}

void RunFolder::wait() {
  if (writing_.valid()) writing_.get();
}

void RunFolder::write_weights(const HostTensors& parameters) {
  if (adapter_) {
    write_adapter(config_, adaptable_layers_, *adapter_, parameters, folder_);
  } else {
    write_model(config_, parameters, folder_);
  }
  if (!unsaved_tokenizer_) return;
  std::exchange(unsaved_tokenizer_, {})->save(folder_);
  if (chat_template_) chat_template_->save(folder_);
}

void RunFolder::write(const Snapshot& snapshot) {
  // The model goes first, so that a checkpoint never records a best model that is not on disk.
  if (snapshot.model_parameters) write_weights(*snapshot.model_parameters);
  if (snapshot.checkpoint) write_checkpoint(checkpoint_path(), *snapshot.checkpoint);
  write_file(folder_ / "metrics.csv", to_csv(snapshot.records));
  write_file(folder_ / "loss.svg", plot_losses(snapshot.records));
}

}  // namespace ingot
