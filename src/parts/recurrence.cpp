#include "ingot/gated.h"
#include "model/part.h"

namespace ingot {
namespace {

class Recurrence final : public LayerPart {
 public:
  Recurrence(const RecurrenceSpec& spec, const PartContext& context)
      : heads_(spec.heads),
        site_(context.site),
        key_heads_(context.share_of_heads(heads_.key_head_count)),
        value_heads_(key_heads_ * (heads_.head_count / heads_.key_head_count)),
        projections_(placed_together(
            {add(context.from_stream("recurrence_input", {keys(), keys(), values()})),
             add(context.from_stream("recurrence_gate", {values()})),
             add(context.from_stream("recurrence_strength", {value_heads_})),
             add(context.from_stream("recurrence_step", {value_heads_}))})),
        taps_{add(context.source.get(
            "recurrence_convolution.weight", {2 * keys().total + values().total, 1, spec.tap_count},
            {0, initial_deviation}, ParameterRole::exact, split_of({keys(), keys(), values()})))},
        log_rates_(add_by_head(context, "recurrence.log_rates", new_log_rates)),
        step_biases_(add_by_head(context, "recurrence.step_biases", {})),
        norm_(
            add(RmsNorm(context.source / "recurrence_norm", heads_.value_size, spec.norm_epsilon))),
        output_(add(context.to_stream("recurrence_output", values()))) {
    heads_.key_head_count = key_heads_.size();
    heads_.head_count = value_heads_.size();
  }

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

  bool is_split() const override { return !key_heads_.is_whole(); }

 private:
  Portion keys() const { return key_heads_ * heads_.key_size; }
  Portion values() const { return value_heads_ * heads_.value_size; }

  Tensor add_by_head(const PartContext& context, std::string_view name, Initial initial) {
    return add(context.source.get(name, {value_heads_.total}, initial, ParameterRole::exact,
                                  split_of({value_heads_})));
  }

  RecurrentHeads heads_;  // Those of this process.
  Site site_;
  Portion key_heads_;
  Portion value_heads_;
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
