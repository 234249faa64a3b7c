#include "ingot/gated.h"
#include "model/part.h"

namespace ingot {
namespace {

class Recurrence final : public LayerPart {
 public:
  Recurrence(const RecurrenceSpec& spec, const PartContext& context)
      : heads_(spec.heads),
        site_(context.site),
        projections_(
            placed_together({add(context.from_stream("recurrence_input", mixed_width())),
                             add(context.from_stream("recurrence_gate", heads_.value_width())),
                             add(context.from_stream("recurrence_strength", heads_.head_count)),
                             add(context.from_stream("recurrence_step", heads_.head_count))})),
        taps_{add(context.source.get("recurrence_convolution.weight",
                                     {mixed_width(), 1, spec.tap_count}, {0, initial_deviation}))},
        log_rates_(
            add(context.source.get("recurrence.log_rates", {heads_.head_count}, new_log_rates))),
        step_biases_(add(context.source.get("recurrence.step_biases", {heads_.head_count}, {}))),
        norm_(
            add(RmsNorm(context.source / "recurrence_norm", heads_.value_size, spec.norm_epsilon))),
        output_(add(context.to_stream("recurrence_output", heads_.value_width()))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const std::vector<Tensor> parts = pass.project(input, projections_).parts;
    const Tensor heads = pass.recur({.heads = heads_,
                                     .mixed = parts[0],
                                     .strengths = parts[2],
                                     .steps = parts[3],
                                     .log_rates = log_rates_,
                                     .step_biases = step_biases_},
                                    taps_, site_);
    return {swiglu(parts[1], norm_(heads)), &output_};
  }

  StateSpec state() const override {
    return SequenceState{heads_.state_floats() + taps_.state_floats()};
  }

 private:
  int64_t mixed_width() const { return 2 * heads_.key_width() + heads_.value_width(); }

  RecurrentHeads heads_;
  Site site_;
  std::vector<Linear> projections_;
  Taps taps_;
  Tensor log_rates_;
  Tensor step_biases_;
  RmsNorm norm_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const RecurrenceSpec& spec, const PartContext& context) {
  check_heads(spec.heads);
  return std::make_shared<Recurrence>(spec, context);
}

}  // namespace ingot
