#pragma once

#include <optional>

#include "command.h"
#include "flag.h"
#include "ingot/chat_format.h"
#include "ingot/engine.h"

namespace ingot::cli {

/// What shapes an engine, and the loading of the models that it runs.
class EngineFlags {
 public:
  /// `memory_share` is the default, or 0 for a command that sizes the cache itself.
  explicit EngineFlags(EngineOptions& options, double memory_share = 0);

  Flags flags();
  /// Returns the model, and gives the options their draft.
  Model load(const CommonOptions& common, const ModelSource& source);
  void check_draft(const Tokenizer& own) const;

 private:
  EngineOptions& options_;
  std::string draft_name_;
  std::optional<ModelSource> draft_;
};

/// Leaves a tenth for the desktop, and for what the driver and its libraries allocate later.
constexpr double usual_memory_share = 0.9;

Flag parse_special_flag(bool& target);

/// The flags of a command that holds conversations.
class ChatFlags {
 public:
  Flags flags();

  /// Nothing if the model has none, and none was given.
  std::optional<ChatTemplate> find_template(const CommonOptions& common,
                                            const ModelSource& source) const;

  ChatRequest request;  ///< What each starts from.

 private:
  std::string template_path_;
};

/// A file's text, or for "-" that of stdin.
std::string read_prompt(const std::string& path);

/// The flags of a command that writes replies. What they leave open, the model decides.
class GenerationFlags {
 public:
  explicit GenerationFlags(int64_t max_tokens);

  Flags flags();

  GenerateOptions options_for(const ModelConfig& config) const;

 private:
  SamplingDefaults sampling_;
  GenerateOptions options_;
};

std::string_view name_of(StopReason reason);

}  // namespace ingot::cli
