#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingot/data.h"
#include "ingot/model.h"

namespace ingot {

/// A Batch on the device, each `[batch, context]`. Weights and pairs are 0 where it has none.
struct Fields {
  Tensor inputs;
  Tensor targets;
  Tensor positions;  ///< Absent unless its examples are packed.
  Tensor weights;
  Tensor pairs;
  TokenTraits traits = {};
};

/// What training minimises. Its work is captured, so it may not read or write tensors from the
/// host. This class itself is the cross-entropy of the next token.
class Objective {
 public:
  virtual ~Objective() = default;

  /// What has to be the same for a run to resume, by the names that its user knows.
  virtual std::map<std::string, std::string> settings() const { return {}; }
  /// Of what is reported beside the loss.
  virtual std::vector<std::string> measure_names() const { return {}; }

  /// Of how many things in places `begin` to `end` the loss is the mean. Here, of scored tokens.
  virtual int64_t count(const Batch& batch, size_t begin, size_t end) const;

  /// The loss and then each measure, as f32 means with no dimensions.
  virtual std::vector<Tensor> loss(const Model& model, const Fields& fields,
                                   const ForwardOptions& options) const;

  /// For validation: the sum of the losses, and how many of the things the model gets right.
  virtual std::vector<Tensor> totals(const Model& model, const Fields& fields) const;

  /// A row may be so many times as long as the model's context.
  virtual int64_t texts_in_row() const { return 1; }
};

/// Of each target after the inputs up to it, or 0 where it is ignored. The logits are divided by
/// `temperature`, and are never all held at once.
Tensor log_probabilities(const Model& model, const Fields& fields,
                         const ForwardOptions& options = {}, float temperature = 1);

/// Direct preference optimisation (Rafailov et al., 2023), for packed preferences. `reference`
/// stays as it is; for an adapted model, its base costs no memory. A smaller `beta` lets the model
/// move further.
std::shared_ptr<const Objective> preference_objective(Model reference, float beta = 0.1F);

/// The KL divergence of the model from `teacher` at each scored token, with both at `temperature`,
/// times its square. Where one has more ids than the other, those are left out.
std::shared_ptr<const Objective> distillation_objective(Model teacher, float temperature = 1);

struct PolicyOptions {
  float temperature = 1;  ///< At which the replies were drawn.
  float beta = 0;         ///< Of the KL divergence from the reference, which 0 does not need.
  std::optional<Model> reference = {};
};

/// GRPO's loss (Shao et al., 2024) for replies that the model has just drawn, whose tokens have
/// their advantages as `weights`. It is a mean over tokens, as in DAPO.
std::shared_ptr<const Objective> policy_objective(PolicyOptions options = {});

}  // namespace ingot
