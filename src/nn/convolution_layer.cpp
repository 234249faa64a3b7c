#include <cmath>

#include "core/error.h"
#include "ingot/convolution.h"

namespace ingot {

ConvolutionLayer::ConvolutionLayer(const ParameterSource& source, int64_t inputs, int64_t outputs,
                                   const Shape& taps, const ConvolutionOptions& options)
    : options_(options) {
  if (options.groups < 1 || inputs % options.groups != 0 || outputs % options.groups != 0)
    fail("{} and {} channels do not divide into {} groups", inputs, outputs, options.groups);
  Shape shape{outputs, inputs / options.groups};
  shape.insert(shape.end(), taps.begin(), taps.end());
  const float deviation = 1 / std::sqrt(static_cast<float>(shape[1] * element_count(taps)));
  weight_ = add(source.get("weight", shape, {0, deviation}));
  bias_ = add(source.get("bias", {outputs}, {}));
}

}  // namespace ingot
