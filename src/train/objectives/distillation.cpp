#include <fmt/format.h>

#include "core/error.h"
#include "model/logit_chunks.h"
#include "ops/pointwise/pointwise.h"
#include "train/objectives/frozen.h"

namespace ingot {
namespace {

// A chunk's logits are held about eight times over, in f32.
constexpr int64_t chunk_elements = usual_chunk_elements / 2;

/// Over the first `width` ids.
Tensor tempered(const Tensor& logits, int64_t width, float temperature) {
  const Tensor shared =
      cast(logits.size(1) == width ? logits : slice(logits, 1, 0, width), DType::f32);
  return log_softmax(shared, {.scale = 1 / temperature});
}

class Distillation final : public Objective {
 public:
  Distillation(Model teacher, float temperature)
      : teacher_(std::move(teacher)), temperature_(temperature) {}

  std::map<std::string, std::string> settings() const override {
    return {{"--objective", "distill"},
            {"--temperature", fmt::format("{}", temperature_)},
            {"--teacher", hash_of_frozen(teacher_)}};
  }

  std::vector<Tensor> loss(const Model& model, const Fields& fields,
                           const ForwardOptions& options) const override {
    return {counted_mean(divergences(model, fields, options), counted_of(fields))};
  }

  std::vector<Tensor> totals(const Model& model, const Fields& fields) const override {
    const Tensor losses = divergences(model, fields, {.example_positions = fields.positions});
    return {sum(losses * counted_of(fields)), Objective::totals(model, fields)[1]};
  }

 private:
  static Tensor counted_of(const Fields& fields) {
    return counted_targets(reshape(fields.targets, {-1}));
  }

  Tensor teachers_states(const Fields& fields) const {
    const NoGrad no_grad;
    const Tensor states =
        teacher_.hidden_states(fields.inputs, {.example_positions = fields.positions});
    return reshape(states, {-1, states.size(2)});
  }

  Tensor divergences(const Model& model, const Fields& fields,
                     const ForwardOptions& options) const {
    require_beside(model, teacher_, "teacher");
    if (fields.inputs.size(1) > teacher_.config().context) {
      fail("a context of {} is longer than the teacher's {}. Use a smaller --context.",
           fields.inputs.size(1), teacher_.config().context);
    }
    const int64_t width =
        std::min(model.config().vocabulary_size, teacher_.config().vocabulary_size);
    const auto score = [=, this, states = teachers_states(fields)](const Tensor& rows,
                                                                   Range range) {
      const Tensor wanted =
          tempered(teacher_.logits(slice(states, 0, range.begin, range.end)), width, temperature_);
      const Tensor own = tempered(model.logits(rows), width, temperature_);
      return sum(pointwise(Function::exponential, wanted) * (wanted - own), 1);
    };
    return score_in_chunks(model.hidden_states(fields.inputs, options), width, score,
                           chunk_elements) *
           (temperature_ * temperature_);
  }

  Model teacher_;
  float temperature_;
};

}  // namespace

std::shared_ptr<const Objective> distillation_objective(Model teacher, float temperature) {
  if (!(temperature > 0)) fail("distilling needs a temperature above 0, not {}", temperature);
  return std::make_shared<Distillation>(std::move(teacher), temperature);
}

}  // namespace ingot
