#include "train/run_folder.h"

#include <utility>

#include "core/error.h"
#include "model/config_file.h"
#include "model/pooling.h"
#include "model/save.h"
#include "train/metrics.h"

namespace ingot {

RunFolder::RunFolder(Path folder, const TrainOptions& options, const Model& model,
                     Tokenizer tokenizer, bool learns_turns)
    : folder_(std::move(folder)),
      config_(model.config()),
      sites_(sites_of(model)),
      adapter_(model.adapter() ? std::optional(*model.adapter()) : std::nullopt),
      chat_template_(options.chat_template),
      embedding_files_(options.embedding_files),
      unsaved_tokenizer_(std::move(tokenizer)) {
  if (chat_template_ && learns_turns)
    add_end_of_turn(*chat_template_, *unsaved_tokenizer_, config_);
  // A config that cannot be written is then found before the first step.
  if (!adapter_) config_text(config_);
  check_contents(options.start);
  if (options.start == StartMode::resume && has_checkpoint()) {
    // Their folders cannot be replaced in one move, and would not change.
    if (is_file(folder_.path() / "modules.json")) embedding_files_.clear();
    return;
  }
  earlier_ = folder_.contents().all_results();
  std::erase_if(earlier_, is_name_in_tokens);
}

void RunFolder::check_contents(StartMode start) const {
  const std::string name = folder_.path().string();
  const FolderContents& held = folder_.contents();
  folder_.refuse_strangers(is_name_in_tokens);
  const bool has_model = !held.model.empty();
  const bool has_adapter = !held.adapter.empty();
  // transformers would apply the one to the other.
  if (adapter_ ? has_model : has_adapter) {
    fail("{} holds {}, and this run makes {}. Choose another --out.", name,
         adapter_ ? "a model" : "an adapter", adapter_ ? "an adapter" : "a model");
  }
  if (!held.tokens.empty() && !have_same_tokens(Tokenizer::load(name), *unsaved_tokenizer_)) {
    fail("{} holds prepared data, which would lose its tokenizer. Choose another --out.", name);
  }
  if (start == StartMode::resume && folder_.is_new()) {
    fail("{} has no checkpoint to resume from. Leave out --resume to start a run.", name);
  }
  if (start == StartMode::resume && !has_checkpoint() && (has_model || has_adapter)) {
    fail(
        "{} has no checkpoint to resume from. Choose another --out, or start again with "
        "--overwrite.",
        name);
  }
  if (start != StartMode::fresh) return;
  if (has_checkpoint()) {
    fail("{} already holds a run. Continue it with --resume, or replace it with --overwrite.",
         name);
  }
  if (has_model || has_adapter) {
    fail("{} already holds {}. Choose another --out, or replace it with --overwrite.", name,
         has_model ? "a model" : "an adapter");
  }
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

void RunFolder::write_weights(const HostTensors& parameters, const Path& staging) {
  if (adapter_) {
    write_peft_adapter(sites_, *adapter_, parameters, staging);
  } else {
    write_model(config_, parameters, staging);
  }
  if (!unsaved_tokenizer_) return;
  std::exchange(unsaved_tokenizer_, {})->save(staging);
  if (chat_template_) chat_template_->save(staging);
  write_embedding_files(embedding_files_, staging);
}

void RunFolder::write(const Snapshot& snapshot) {
  const Path staging = folder_.staging();
  if (snapshot.model_parameters) write_weights(*snapshot.model_parameters, staging);
  if (snapshot.checkpoint) write_checkpoint(staging / checkpoint_name, *snapshot.checkpoint);
  write_file(staging / "metrics.csv", to_csv(snapshot.records));
  write_file(staging / "loss.svg", plot_losses(snapshot.records));
  folder_.replace(std::exchange(earlier_, {}));
}

}  // namespace ingot
