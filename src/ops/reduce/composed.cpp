// Reductions that are made of others. They work in f32.

#include <limits>

#include "ingot/math.h"
#include "ops/shared/checks.h"

namespace ingot {

Tensor min(const Tensor& x) { return -max(-x); }

Tensor min(const Tensor& x, int dimension, bool keep_dimension) {
  return -max(-x, dimension, keep_dimension);
}

Tensor variance(const Tensor& x, int dimension, bool keep_dimension, int correction) {
  require_floating("variance", x);
  const int64_t count = x.size(dimension) - correction;
  if (count < 1) fail("variance: dimension {} of {} is too short", dimension, to_string(x.shape()));
  const Tensor wide = cast(x, DType::f32);
  const Tensor centred = wide - mean(wide, dimension, true);
  return cast(sum(centred * centred, dimension, keep_dimension) / static_cast<float>(count),
              x.dtype());
}

Tensor logsumexp(const Tensor& x, int dimension, bool keep_dimension) {
  require_floating("logsumexp", x);
  constexpr float limit = std::numeric_limits<float>::max();
  const Tensor wide = cast(x, DType::f32);
  const Tensor shift = clamp(max(wide.detach(), dimension, true), -limit, limit);
  const Tensor total = log(sum(exp(wide - shift), dimension, keep_dimension));
  return cast(total + reshape(shift, total.shape()), x.dtype());
}

// Each pass doubles how far back the sums reach.
Tensor cumsum(const Tensor& x, int dimension) {
  require_floating("cumsum", x);
  const int64_t length = x.size(dimension);
  Tensor sums = cast(x, DType::f32);
  for (int64_t reach = 1; reach < length; reach *= 2)
    sums = sums + pad(slice(sums, dimension, 0, length - reach), dimension, reach, 0);
  return cast(sums, x.dtype());
}

}  // namespace ingot
