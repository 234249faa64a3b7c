#include <fmt/format.h>

#include "core/error.h"
#include "model/logit_chunks.h"
#include "ops/pointwise/pointwise.h"
#include "train/objectives/frozen.h"

namespace ingot {
namespace {

Tensor exponential(const Tensor& x) { return pointwise(Function::exponential, x); }

class PolicyObjective final : public Objective {
 public:
  explicit PolicyObjective(PolicyOptions options) : options_(std::move(options)) {}

  std::map<std::string, std::string> settings() const override {
    std::map<std::string, std::string> all{
        {"--objective", "grpo"},
        {"--temperature", fmt::format("{}", options_.temperature)},
        {"--beta", fmt::format("{}", options_.beta)}};
    if (options_.reference) all["a reference (--from)"] = hash_of_frozen(*options_.reference);
    return all;
  }

  std::vector<std::string> measure_names() const override {
    return options_.reference ? std::vector<std::string>{"kl_divergence"}
                              : std::vector<std::string>();
  }

  std::vector<Tensor> loss(const Model& model, const Fields& fields,
                           const ForwardOptions& options) const override {
    Tensor before;
    if (options_.reference) {
      require_beside(model, *options_.reference, "reference");
      before = frozen_log_probabilities(*options_.reference, fields, options, options_.temperature);
    }
    const Tensor own = log_probabilities(model, fields, options, options_.temperature);
    // Each reply is learnt from once, so this is 1, has a gradient, and needs no clipping.
    const Tensor ratio = exponential(own - own.detach());
    const Tensor counted = counted_targets(fields.targets);
    if (!before.defined()) return {counted_mean(ratio * -fields.weights, counted)};

    // An estimate that is never below 0.
    const Tensor divergence = exponential(before - own) - (before - own) - 1;
    return {counted_mean(ratio * (divergence * options_.beta - fields.weights), counted),
            counted_mean(divergence.detach(), counted)};
  }

 private:
  PolicyOptions options_;
};

}  // namespace

std::shared_ptr<const Objective> policy_objective(PolicyOptions options) {
  if (!(options.temperature > 0))
    fail("GRPO needs a temperature above 0, not {}", options.temperature);
  if (!(options.beta >= 0)) fail("GRPO's beta must be 0 or more, not {}", options.beta);
  if (options.beta > 0 && !options.reference) fail("GRPO with a beta needs a reference");
  if (options.beta == 0) options.reference.reset();
  return std::make_shared<PolicyObjective>(std::move(options));
}

}  // namespace ingot
