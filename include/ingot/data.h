#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// Rows of token ids, one after another, and for each id the one that should follow it.
struct Batch {
  std::vector<int32_t> inputs;
  std::vector<int32_t> targets;  ///< `ignored_target` where nothing is to be predicted.
};

/// The tokens of one text, of which the last tenth is held out for validation.
class TextData {
 public:
  /// `name` is for errors.
  TextData(std::string name, std::vector<int32_t> ids);

  const std::string& name() const { return name_; }
  std::span<const int32_t> ids() const { return ids_; }
  std::span<const int32_t> training() const { return ids().first(split_); }
  std::span<const int32_t> validation() const { return ids().subspan(split_); }

  /// Throws if the training part cannot fill one row.
  void require_context(int64_t context) const;

  /// Rows from random places in the training part. Each depends only on the seed, the step and its
  /// own number, so a run resumes exactly and accumulation does not change what it sees.
  Batch batch(uint64_t seed, int64_t step, int64_t row_count, int64_t context) const;

 private:
  std::string name_;
  std::vector<int32_t> ids_;
  size_t split_;
};

}  // namespace ingot
