#include "train/run_folder.h"

#include <utility>

#include "core/error.h"
#include "models/save.h"
#include "train/metrics.h"

namespace ingot {

RunFolder::RunFolder(Path folder, StartMode start, ModelConfig config, Tokenizer tokenizer)
    : folder_(std::move(folder)),
      config_(std::move(config)),
      unsaved_tokenizer_(std::move(tokenizer)) {
  const bool has_run = is_file(checkpoint_path());
  if (start == StartMode::resume && !has_run) {
    fail("{} has no checkpoint to resume from. Leave out --resume to start a run.",
         folder_.string());
  }
  if (start != StartMode::fresh) return;
  if (has_run) {
    fail("{} already holds a run. Continue it with --resume, or replace it with --overwrite.",
         folder_.string());
  }
  if (is_file(folder_ / "config.json") || is_file(folder_ / "model.safetensors")) {
    fail("{} already holds a model. Choose another --out, or replace it with --overwrite.",
         folder_.string());
  }
}

void RunFolder::start_afresh() const {
  make_folders(folder_);
  remove_file(checkpoint_path());
  // A folder that cannot be written to is then found before the first step.
  write_file(folder_ / "metrics.csv", to_csv({}));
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

void RunFolder::write(const Snapshot& snapshot) {
  // The model goes first, so that a checkpoint never records a best model that is not on disk.
  if (snapshot.model_parameters) {
    write_model(config_, *snapshot.model_parameters, folder_);
    if (unsaved_tokenizer_) std::exchange(unsaved_tokenizer_, {})->save(folder_);
  }
  if (snapshot.checkpoint) write_checkpoint(checkpoint_path(), *snapshot.checkpoint);
  write_file(folder_ / "metrics.csv", to_csv(snapshot.records));
  write_file(folder_ / "loss.svg", plot_losses(snapshot.records));
}

}  // namespace ingot
