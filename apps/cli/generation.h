#pragma once

#include <optional>

#include "flag.h"
#include "ingot/engine.h"

namespace ingot::cli {

/// --context, --cache and --speculate.
Flags engine_flags(EngineOptions& options);

Flag parse_special_flag(bool& target);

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
