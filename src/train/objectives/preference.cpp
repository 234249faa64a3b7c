#include <fmt/format.h>

#include "core/error.h"
#include "ingot/examples.h"
#include "model/logit_chunks.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/pointwise/pointwise.h"
#include "train/objectives/frozen.h"

namespace ingot {
namespace {

constexpr int64_t pair_count = PackedExamples::max_pairs_in_row;

Tensor identity(const Device& device) {
  std::vector<float> values(pair_count * pair_count);
  for (int64_t i = 0; i < pair_count; ++i) values[i * pair_count + i] = 1;
  return Tensor::from_floats(device, {pair_count, pair_count}, values);
}

/// 1 or 0.
Tensor is_positive(const Tensor& x) {
  const Tensor positive = relu(x.detach());
  return combine(Operation::divide_or_zero, positive, positive);
}

class PreferenceObjective final : public Objective {
 public:
  PreferenceObjective(Model reference, float beta)
      : reference_(std::move(reference)), beta_(beta), identity_(identity(reference_.device())) {}

  std::map<std::string, std::string> settings() const override {
    return {{"--objective", "dpo"},
            {"--beta", fmt::format("{}", beta_)},
            {"a reference (--from)", hash_of_frozen(reference_)}};
  }

  std::vector<std::string> measure_names() const override { return {"accuracy", "margin"}; }

  int64_t count(const Batch& batch, size_t begin, size_t end) const override {
    if (batch.weights.size() < end || batch.positions.size() < end)
      fail("DPO needs packed preferences, and the data is of another kind");
    int64_t count = 0;
    for (size_t i = begin; i < end; ++i)
      count += batch.positions[i] == 0 && batch.weights[i] > 0 ? 1 : 0;
    return count;
  }

  std::vector<Tensor> loss(const Model& model, const Fields& fields,
                           const ForwardOptions& options) const override {
    const auto [margins, counted] = margins_of(model, fields, options);
    return {counted_mean(pointwise(Function::softplus, -margins), counted),
            counted_mean(is_positive(margins), counted), counted_mean(margins.detach(), counted)};
  }

  std::vector<Tensor> totals(const Model& model, const Fields& fields) const override {
    const auto [margins, counted] = margins_of(model, fields, {});
    return {sum(pointwise(Function::softplus, -margins) * counted), sum(is_positive(margins))};
  }

 private:
  /// By row and number: how much more the chosen reply has gained on the reference than the
  /// rejected one, and whether there is such a pair.
  std::pair<Tensor, Tensor> margins_of(const Model& model, const Fields& fields,
                                       const ForwardOptions& options) const {
    require_beside(model, reference_, "reference");
    const Tensor before = frozen_log_probabilities(reference_, fields, options);
    const Tensor gains = log_probabilities(model, fields, options) - before;
    const Tensor membership = embedding(identity_, fields.pairs);
    const auto by_pair = [&](const Tensor& x) {
      return sum(membership * reshape(x, {x.size(0), x.size(1), 1}), 1);
    };
    return {by_pair(gains * fields.weights) * beta_, is_positive(by_pair(relu(fields.weights)))};
  }

  Model reference_;
  float beta_;
  Tensor identity_;
};

}  // namespace

std::shared_ptr<const Objective> preference_objective(Model reference, float beta) {
  if (!(beta > 0)) fail("DPO's beta must be above 0, not {}", beta);
  return std::make_shared<PreferenceObjective>(std::move(reference), beta);
}

}  // namespace ingot
