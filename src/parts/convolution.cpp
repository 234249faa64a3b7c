#include "model/part.h"

namespace ingot {
namespace {

class Convolution final : public LayerPart {
 public:
  Convolution(const ConvolutionSpec& spec, const PartContext& context)
      : site_(context.site),
        input_(add(context.from_stream("convolution_input", 3 * context.width, spec.has_bias))),
        taps_{add(context.source.get("convolution.weight", {context.width, 1, spec.tap_count},
                                     {0, initial_deviation}, ParameterRole::filter)),
              spec.has_bias ? add(context.source.get("convolution.bias", {context.width}, {}))
                            : Tensor()},
        output_(add(context.to_stream("convolution_output", context.width, spec.has_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    return {pass.convolve(pass.project(input, input_), taps_, site_), &output_};
  }

  StateSpec state() const override { return SequenceState{taps_.state_floats()}; }

 private:
  Site site_;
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
