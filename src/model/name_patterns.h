#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/family.h"

namespace ingot {

/// Chooses parameters by transformers' names for them, as `LoadOptions::frozen` describes.
class NamePatterns {
 public:
  /// `config` outlives this.
  NamePatterns(const ModelConfig& config, std::vector<std::string> patterns);

  /// `parameter` is the decoder's name.
  bool match(std::string_view parameter);

  /// A pattern that chose nothing is a mistake. `what` says what was offered to it.
  void require_all_matched(std::string_view what) const;

 private:
  const ModelConfig& config_;
  std::vector<std::string> patterns_;
  std::vector<bool> has_matched_;
  std::string last_name_;
};

}  // namespace ingot
