#include <numeric>

#include "core/view.h"
#include "ingot/math.h"
#include "ops/shared/checks.h"
#include "ops/shared/several_outputs.h"

namespace ingot {

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int dimension) {
  const int along = resolve_dimension("split", x.shape(), dimension);
  if (std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != x.size(along))
    fail("split: {} do not make dimension {} of {}", to_string(sizes), along, to_string(x.shape()));
  std::vector<Tensor> parts;
  for (Range own; const int64_t size : sizes) {
    own = {own.end, own.end + size};
    parts.push_back(slice(x.detach(), along, own.begin, own.end));
  }
  record_all(parts, {x}, [along](const std::vector<Tensor>& all) {
    return Gradients{concatenate(all, along)};
  });
  return parts;
}

Tensor stack(const std::vector<Tensor>& parts, int dimension) {
  if (parts.empty()) fail("stack: there are no parts");
  Shape shape = parts.front().shape();
  const int along = resolve_dimension("stack", Shape(shape.size() + 1, 1), dimension);
  shape.insert(shape.begin() + along, 1);
  std::vector<Tensor> layers;
  for (const Tensor& part : parts) {
    if (part.shape() != parts.front().shape())
      fail("stack: {} and {} differ", to_string(parts.front().shape()), to_string(part.shape()));
    layers.push_back(reshape(part, shape));
  }
  return concatenate(layers, along);
}

std::vector<Tensor> unstack(const Tensor& x, int dimension) {
  const int along = resolve_dimension("unstack", x.shape(), dimension);
  Shape shape = x.shape();
  shape.erase(shape.begin() + along);
  std::vector<Tensor> slices = split(x, Shape(x.size(along), 1), along);
  for (Tensor& it : slices) it = reshape(it, shape);
  return slices;
}

Tensor pad(const Tensor& x, int dimension, int64_t before, int64_t after, float value) {
  require_floating("pad", x);
  const int along = resolve_dimension("pad", x.shape(), dimension);
  if (before < 0 || after < 0) fail("pad: cannot add {} and {} elements", before, after);
  if (before + after == 0) return x;
  const Tensor filling = scalar_like(x, value);
  const auto margin = [&](int64_t length) {
    Shape shape = x.shape();
    shape[along] = length;
    return broadcast_to(filling, shape);
  };
  return concatenate({margin(before), x, margin(after)}, along);
}

}  // namespace ingot
