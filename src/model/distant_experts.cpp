#include "model/distant_experts.h"

#include "core/runtime.h"
#include "model/decoder.h"
#include "model/elsewhere.h"
#include "model/fused_pass.h"
#include "model/placement.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Fetching takes as long for any number of rows, so with few the CPU is done sooner.
constexpr int64_t least_fetching_rows = 256;
// Room for more would cost a GPU too many of the layers that it could keep.
constexpr size_t most_fetched_bytes = size_t{2} << 30;

size_t bytes_of(const Tensor& x) { return size_of(x.dtype(), x.element_count()); }

bool should_fetch(const Tensor& x, const ExpertWeights& weights) {
  const Device& device = x.device();
  // A graph cannot write from the host, and who computes a row would depend on the other rows.
  if (device.runtime().is_capturing() || is_invariant(device)) return false;
  if (!weights.up.device().info().is_host || x.element_count() < least_fetching_rows * x.size(-1))
    return false;
  std::vector<TensorOutline> experts;
  for (const Tensor& stack : {weights.gate, weights.up, weights.down}) {
    if (!stack.defined()) continue;
    if (stack.dtype() != held_dtype(ParameterRole::experts, stack.dtype(), x.dtype(),
                                    device.info().supports(stack.dtype()))) {
      return false;
    }
    experts.push_back({{}, stack.dtype(), stack.shape(), ParameterRole::experts});
  }
  return fetched_bytes(experts, x.dtype(), device.info()) > 0;
}

Tensor filled_from_host(const Tensor& destination, const Tensor& source) {
  const Binding binding = source.view().binding();
  const auto* bytes = static_cast<const std::byte*>(binding.buffer().address());
  destination.write_bytes({bytes + binding.offset_bytes, binding.size_bytes});
  return destination;
}

ExpertWeights fetched(const Device& device, ExpertWeights weights) {
  const auto fetch = [&](Tensor& x) {
    if (x.defined() && x.device() != device)
      x = filled_from_host(Tensor::empty(device, x.shape(), x.dtype()), x);
  };
  // They land as `place_together` would leave them, without its second copy.
  if (Tensor& gate = weights.gate, &up = weights.up;
      gate.defined() && gate.dtype() == up.dtype() && bytes_of(up) % 16 == 0 &&
      2 * bytes_of(up) <= device.info().max_buffer_bytes) {
    const int64_t count = up.size(0);
    const View both = View::allocate(device, {2 * count, up.size(1), up.size(2)}, up.dtype());
    gate = filled_from_host(Tensor(both.slice(0, {0, count})), gate);
    up = filled_from_host(Tensor(both.slice(0, {count, 2 * count})), up);
  }
  for (Tensor* stack : {&weights.gate, &weights.up, &weights.down}) fetch(*stack);
  std::ranges::for_each(weights.biases, fetch);
  for (LowRank& change : weights.changes) {
    fetch(change.a);
    fetch(change.b);
  }
  return weights;
}

}  // namespace

LayerOutput mix_distant_experts(const LayerInput& input, const Choices& choices,
                                const ExpertWeights& weights, Pass& pass) {
  if (should_fetch(input.x, weights))
    return pass.mix_experts(input, choices, fetched(input.x.device(), weights));
  const auto mix = [weights](std::span<const Tensor> inputs) {
    const CachePass stateless;
    FusedPass own(stateless);
    const Tensor rows = reshape(inputs[0], {1, -1, inputs[0].size(-1)});
    return own.finish(own.mix_experts({rows}, {inputs[1], inputs[2]}, weights));
  };
  return {
      compute_on(weights.up.device(), {input.normalised(), choices.experts, choices.weights}, mix)};
}

size_t fetched_bytes(std::span<const TensorOutline> experts, DType dtype,
                     const DeviceInfo& device) {
  size_t total = 0;
  for (const TensorOutline& parameter : experts) {
    if (parameter.role != ParameterRole::experts) continue;
    const size_t size_bytes = held_bytes(parameter, dtype, false, device);
    if (size_bytes > device.max_buffer_bytes) return 0;
    total += size_bytes;
  }
  return device.is_host || total > most_fetched_bytes ? 0 : total;
}

size_t fetched_bytes_on(const Device& device, const Model& model) {
  const Decoder& decoder = model.decoder();
  if (!decoder.is_spread()) return 0;
  std::vector<std::vector<TensorOutline>> layers(decoder.layer_count());
  for (size_t i = 0; const auto& [name, tensor] : model.named_parameters()) {
    const ParameterRole role = decoder.declarations()[i++].role;
    const std::optional<size_t> layer = layer_of_parameter(name, layers.size());
    if (layer && decoder.device_of(*layer) == device && tensor.device() != device)
      layers[*layer].push_back({name, tensor.dtype(), tensor.shape(), role});
  }
  const DType dtype = options_on(device, model.device(), {.dtype = model.dtype()}).dtype;
  size_t most = 0;
  for (const std::vector<TensorOutline>& experts : layers)
    most = std::max(most, fetched_bytes(experts, dtype, device.info()));
  return most;
}

}  // namespace ingot
