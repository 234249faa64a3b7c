#include "model/part.h"

namespace ingot {
namespace {

class Convolution final : public LayerPart {
 public:
  Convolution(const ConvolutionSpec& spec, const PartContext& context)
      : site_(context.site),
        channels_(context.share_of_columns(context.width)),
        input_(add(context.from_stream("convolution_input", {channels_, channels_, channels_},
                                       spec.has_bias))),
        taps_{add(context.source.get("convolution.weight", {context.width, 1, spec.tap_count},
                                     {0, initial_deviation}, ParameterRole::filter,
                                     split_of({channels_}))),
              spec.has_bias ? add(context.source.get("convolution.bias", {context.width}, {},
                                                     ParameterRole::exact, split_of({channels_})))
                            : Tensor()},
        output_(add(context.to_stream("convolution_output", channels_, spec.has_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    return {pass.convolve(pass.project(input, input_), taps_, site_), &output_};
  }

  StateSpec state() const override { return SequenceState{taps_.state_floats()}; }
  bool is_split() const override { return true; }

 private:
  Site site_;
  Portion channels_;
  Linear input_;
  Taps taps_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const ConvolutionSpec& spec,
                                           const PartContext& context) {
  return std::make_shared<Convolution>(spec, context);
}

}  // namespace ingot
