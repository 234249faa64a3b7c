#include "senses/modules.h"

#include "ops/arithmetic/arithmetic.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

Tensor within(const Tensor& x, const Tensor& least, const Tensor& most) {
  return least.defined() ? combine(Operation::smaller, combine(Operation::larger, x, least), most)
                         : x;
}

}  // namespace

BoundedLinear::BoundedLinear(TowerFiles& files, const StoredName& name, int64_t inputs,
                             int64_t outputs)
    : layer_(files.module(name), inputs, outputs, {.bias = false}) {
  if (!files.has(name / "input_min")) return;
  for (size_t i = 0; const char* bound : {"input_min", "input_max", "output_min", "output_max"})
    bounds_[i++] = files.take(name / bound, {1}, files.dtype());
}

Tensor BoundedLinear::operator()(const Tensor& x) const {
  return within(layer_(within(x, bounds_[0], bounds_[1])), bounds_[2], bounds_[3]);
}

NearConvolution::NearConvolution(TowerFiles& files, const StoredName& name, int64_t inputs,
                                 int64_t outputs, int64_t tap_count)
    : weight_(reshape(
          transpose(files.take(name / "weight", {outputs, inputs, tap_count}, files.dtype())),
          {outputs, -1})),
      bias_(files.has(name / "bias") ? files.take(name / "bias", {outputs}) : Tensor()) {}

Tensor NearConvolution::operator()(const Tensor& x, int64_t stride) const {
  const int64_t time = x.size(1);
  const int64_t bands = x.size(2);
  const int64_t across = weight_.size(1) > 3 * x.size(3) ? 1 : 0;
  std::vector<int32_t> picks;  // Row 0 is the padding.
  for (int64_t sequence = 0; sequence < x.size(0); ++sequence) {
    for (int64_t t = 0; t < time; t += stride) {
      for (int64_t b = 0; b < bands; b += stride) {
        for (int64_t near = t - 1; near <= t + 1; ++near) {
          for (int64_t band = b - across; band <= b + across; ++band) {
            const bool is_inside = near >= 0 && near < time && band >= 0 && band < bands;
            picks.push_back(
                is_inside ? static_cast<int32_t>(1 + (sequence * time + near) * bands + band) : 0);
          }
        }
      }
    }
  }
  const Tensor rows =
      concatenate({zeros(x.device(), {1, x.size(3)}, x.dtype()), reshape(x, {-1, x.size(3)})}, 0);
  const Tensor windows = embedding(rows, Tensor::from_ids(x.device(), {std::ssize(picks)}, picks));
  return reshape(linear(reshape(windows, {-1, weight_.size(1)}), weight_, bias_),
                 {x.size(0), divide_up(time, stride), divide_up(bands, stride), -1});
}

Tensor bare_norm(const Tensor& x, int64_t width, float epsilon) {
  return rms_norm(x, full(x.device(), {width}, 1), epsilon);
}

}  // namespace ingot
