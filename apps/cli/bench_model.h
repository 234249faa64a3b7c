#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "command.h"
#include "conversion.h"
#include "generation.h"
#include "output.h"

namespace ingot::cli {

/// The model that a benchmark of generation times, and prompts for it.
class BenchModel {
 public:
  /// MODEL and --type.
  Flags flags();

  Model load(const CommonOptions& common, EngineFlags& engine);
  /// A report's first members, and its first line.
  static Json describe(const Model& model);
  std::string title(const Model& model) const;

  /// Each token is a character, so that each one's arrival shows as text, as it would to a client.
  static Tokenizer tokenizer_for(const Model& model);
  /// With so many random adapters of that rank on all linear layers, named by their numbers from 0.
  static Model with_random_adapters(const Model& model, int64_t count, int64_t rank);

  /// New ones each time, so that nothing is found in the cache.
  std::vector<int32_t> random_ids(int64_t count);

 private:
  Model load_random(const CommonOptions& common, EngineFlags& engine) const;

  std::string name_;
  std::optional<TypeMix> type_ = *std::ranges::find(type_mixes, "f16", &TypeMix::name);
  int64_t vocabulary_size_ = 0;
  uint32_t drawn_ = 0;
};

}  // namespace ingot::cli
