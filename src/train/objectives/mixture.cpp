#include "train/objectives/mixture.h"

#include <algorithm>

#include "train/fields.h"

namespace ingot {
namespace {

class MixtureObjective final : public Objective {
 public:
  std::vector<std::string> measure_names() const override { return {"experts_in_use"}; }

  std::vector<Tensor> loss(const Model& model, const Fields& fields,
                           const ForwardOptions& options) const override {
    const auto shares = std::make_shared<std::vector<Tensor>>();
    ForwardOptions watched = options;
    // A layer that is recomputed calls it once more, when nobody is listening.
    watched.on_expert_use = [list = std::weak_ptr(shares)](const Tensor& share) {
      if (const auto all = list.lock()) all->push_back(share);
    };
    const Tensor whole = model.loss(fields.inputs, fields.targets, watched);
    return {whole, mean(side_by_side(*shares))};
  }
};

}  // namespace

std::shared_ptr<const Objective> usual_objective(const Model& model) {
  const auto routes = [](const NamedTensor& it) { return it.name.ends_with(".router.weight"); };
  if (std::ranges::any_of(model.trainable_parameters(), routes))
    return std::make_shared<MixtureObjective>();
  return std::make_shared<Objective>();
}

}  // namespace ingot
