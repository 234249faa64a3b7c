#pragma once

#include "flag.h"
#include "ingot/reinforce.h"

namespace ingot::cli {

/// What a run of `train` learns from.
class ObjectiveFlags {
 public:
  enum class Kind : uint8_t { next_token, dpo, distill, grpo, contrastive };

  Flags flags();

  Kind kind() const { return kind_; }
  RecordUse record_use() const;
  /// Whether it compares the model with what that was at the start.
  bool needs_reference() const;
  const std::string& teacher_name() const { return teacher_name_; }

  /// Throws for flags that are missing.
  void check() const;
  /// Reads the flags' files and checks them against the data, which comes before any weights are
  /// loaded.
  void open(const OpenedData& data);

  /// Null for the next token, and for GRPO.
  std::shared_ptr<const Objective> make(const Model& model, const std::optional<Model>& reference,
                                        const std::optional<EmbeddingRules>& embedding) const;
  ReinforceOptions rewarding(const std::optional<Model>& reference) const;

 private:
  Flags only_for(std::vector<Kind> kinds, const char* names, Flags flags) const;

  Kind kind_ = Kind::next_token;
  std::optional<float> beta_;
  float temperature_ = 1;
  bool has_temperature_ = false;
  std::string teacher_name_;
  std::optional<ModelSource> teacher_;
  std::vector<std::string> reward_names_;
  ReinforceOptions rewarding_;
};

}  // namespace ingot::cli
