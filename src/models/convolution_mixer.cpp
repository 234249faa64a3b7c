#include "models/convolution_mixer.h"

#include "core/error.h"
#include "ingot/gated.h"
#include "models/initial.h"

namespace ingot {

ConvolutionMixer::ConvolutionMixer(const ModelConfig& config, const ParameterSource& source)
    : input_(add(Linear(source / "convolution_input", config.width, 3 * config.width,
                        projection_options(config, config.some_biases.convolution)))),
      weight_(add(source.get("convolution.weight", {config.width, 1, config.convolution_taps},
                             {0, initial_deviation}))),
      bias_(input_.bias().defined() ? add(source.get("convolution.bias", {config.width}, {}))
                                    : Tensor()),
      output_(add(Linear(source / "convolution_output", config.width, config.width,
                         residual_options(config, config.some_biases.convolution)))) {}

Tensor ConvolutionMixer::operator()(const Tensor& x, const ForwardOptions& options) const {
  if (!options.cache.empty()) fail("a KV cache cannot hold the state of a convolution layer");
  return output_(gated_convolution(input_(x), weight_, bias_, options.example_positions));
}

}  // namespace ingot
