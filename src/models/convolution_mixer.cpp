#include "models/convolution_mixer.h"

#include "ingot/gated.h"
#include "models/initial.h"

namespace ingot {

ConvolutionMixer::ConvolutionMixer(const ModelConfig& config, const ParameterSource& source,
                                   uint32_t layer)
    : layer_(layer),
      input_(add(Linear(source / "convolution_input", config.width, 3 * config.width,
                        projection_options(config, config.some_biases.convolution)))),
      weight_(add(source.get("convolution.weight", {config.width, 1, config.convolution_taps},
                             {0, initial_deviation}))),
      bias_(input_.bias().defined() ? add(source.get("convolution.bias", {config.width}, {}))
                                    : Tensor()),
      output_(add(Linear(source / "convolution_output", config.width, config.width,
                         residual_options(config, config.some_biases.convolution)))) {}

Tensor ConvolutionMixer::operator()(const LayerInput& input, const ForwardOptions& options) const {
  const CachePass* cache = options.cache;
  if (cache == nullptr) {
    return gated_convolution(input_(input.x), weight_, bias_, options.example_positions);
  }
  return cached_convolution(project(input, {&input_, 1}), cache->layers[layer_], cache->places,
                            weight_, bias_);
}

}  // namespace ingot
