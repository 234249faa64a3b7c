#include "model/name_patterns.h"

#include "core/error.h"
#include "os/search.h"

namespace ingot {

NamePatterns::NamePatterns(const ModelConfig& config, std::vector<std::string> patterns)
    : config_(config), patterns_(std::move(patterns)), has_matched_(patterns_.size()) {}

bool NamePatterns::match(std::string_view parameter) {
  last_name_ = find_family(config_.family).place_of(config_, parameter, FileFormat::folder).name;
  const std::string dotted = "." + last_name_ + ".";
  bool any = false;
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (!os::matches_wildcards("*." + patterns_[i] + ".*", dotted)) continue;
    has_matched_[i] = any = true;
  }
  return any;
}

void NamePatterns::require_all_matched(std::string_view what) const {
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (has_matched_[i]) continue;
    fail("{:?} matches no {}. Patterns match whole parts of names such as {}.", patterns_[i], what,
         last_name_);
  }
}

}  // namespace ingot
