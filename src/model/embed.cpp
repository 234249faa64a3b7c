#include "ingot/embed.h"

#include <cmath>

#include "core/error.h"
#include "ingot/autograd.h"

namespace ingot {

std::vector<float> embed(const Model& model, std::span<const int32_t> ids,
                         const EmbedOptions& options) {
  if (ids.empty()) fail("a text with no tokens has no embedding");
  model.check_ids(ids);
  const NoGrad no_grad;
  const auto count = std::ssize(ids);
  const Tensor hidden = model.hidden_states(Tensor::from_ids(model.device(), {1, count}, ids));
  const Tensor pooled = slice(hidden, 1, options.pooling == Pooling::last ? count - 1 : 0,
                              options.pooling == Pooling::first ? 1 : count);
  std::vector<float> values = mean(cast(pooled, DType::f32), 1).to_floats();

  double squares = 0;
  for (const double value : values) squares += value * value;
  if (!std::isfinite(squares)) {
    fail("the embedding is not finite. Try --dtype f32, or check the model's weights.");
  }
  if (options.normalize && squares > 0) {
    for (float& value : values) value = static_cast<float>(value / std::sqrt(squares));
  }
  return values;
}

}  // namespace ingot
