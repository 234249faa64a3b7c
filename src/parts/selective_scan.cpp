#include "ingot/gated.h"
#include "model/part.h"

namespace ingot {
namespace {

class SelectiveScan final : public LayerPart {
 public:
  SelectiveScan(const SelectiveScanSpec& spec, const PartContext& context)
      : spec_(spec),
        site_(context.site),
        input_(add(context.from_stream(
            "recurrence_input", width() + mixed_width() + spec.heads.head_count, spec.has_bias))),
        taps_{add(context.source.get("recurrence_convolution.weight",
                                     {mixed_width(), 1, spec.tap_count}, {0, initial_deviation})),
              spec.has_tap_biases
                  ? add(context.source.get("recurrence_convolution.bias", {mixed_width()}, {}))
                  : Tensor()},
        log_rates_(add_by_head(context, "recurrence.log_rates", new_log_rates)),
        step_biases_(add_by_head(context, "recurrence.step_biases", {})),
        skips_(add_by_head(context, "recurrence.skips", {1})),
        norm_weight_(add(context.source.get("recurrence_norm.weight", {width()}, {1}))),
        ones_(context.constants.of(std::vector<float>(width() / spec.norm_group_count, 1))),
        output_(add(context.to_stream("recurrence_output", width(), spec.has_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Tensor all = pass.project(input, input_);
    const int64_t first_step = width() + mixed_width();
    const Tensor heads = pass.recur({.heads = spec_.heads,
                                     .mixed = slice(all, 2, width(), first_step),
                                     .steps = slice(all, 2, first_step, all.size(2)),
                                     .log_rates = log_rates_,
                                     .step_biases = step_biases_,
                                     .skips = skips_},
                                    taps_, site_);
    return {normalised(swiglu(slice(all, 2, 0, width()), heads)), &output_};
  }

  StateSpec state() const override {
    return SequenceState{spec_.heads.state_floats() + taps_.state_floats()};
  }

 private:
  int64_t width() const { return spec_.heads.value_width(); }
  int64_t mixed_width() const { return width() + 2 * spec_.heads.key_width(); }

  Tensor add_by_head(const PartContext& context, std::string_view name, Initial initial) {
    return add(context.source.get(name, {spec_.heads.head_count}, initial));
  }

  /// Each group has weights of its own, unlike the heads of `rms_norm`.
  Tensor normalised(const Tensor& x) const {
    if (spec_.norm_group_count == 1) return rms_norm(x, norm_weight_, spec_.norm_epsilon);
    return cast(rms_norm(x, ones_, spec_.norm_epsilon) * norm_weight_, x.dtype());
  }

  SelectiveScanSpec spec_;
  Site site_;
  Linear input_;  // The gate, what the taps mix, and the steps.
  Taps taps_;
  Tensor log_rates_;
  Tensor step_biases_;
  Tensor skips_;
  Tensor norm_weight_;
  Tensor ones_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const SelectiveScanSpec& spec,
                                           const PartContext& context) {
  check_heads(spec.heads);
  return std::make_shared<SelectiveScan>(spec, context);
}

}  // namespace ingot
