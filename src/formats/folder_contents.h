#pragma once

#include <set>
#include <string>

#include "formats/file.h"

namespace ingot {

using FileNames = std::set<std::string>;

/// What a folder holds. A file belongs to a result by its contents and its company, and never by
/// its name alone, so that a user's own config.json or metrics.csv is not taken for ours.
struct FolderContents {
  explicit FolderContents(const Path& folder);

  FileNames model;
  FileNames adapter;
  FileNames tokens;     ///< As `prepare` writes them.
  FileNames run;        ///< The checkpoint and the metrics.
  FileNames tokenizer;  ///< Of any of the first three, with the chat template.

  /// Those of the above that Ingot never writes, such as a model's shards.
  FileNames of_other_programs;
  /// In none of the above, though it has a name that they use.
  FileNames strangers;

  FileNames all_results() const;
};

/// Whether a file is the one by which readers know that a folder holds a result.
bool marks_result(std::string_view name);
/// Whether the name is one that only training writes, or only `prepare`.
bool is_name_in_run(std::string_view name);
bool is_name_in_tokens(std::string_view name);

/// The folder within an output folder that holds the files of a swap.
constexpr const char* staging_name = ".ingot-staging";
/// Whether a swap is under way in `folder`, or a crash has left it half done.
inline bool has_broken_swap(const Path& folder) { return is_folder(folder / staging_name / "old"); }

/// The first row of metrics.csv starts so.
constexpr std::string_view metrics_start = "step,train_loss,learning_rate,gradient_norm,";

}  // namespace ingot
