#include "model/spread.h"

#include "core/view.h"
#include "model/composed_pass.h"
#include "model/elsewhere.h"
#include "model/fused_pass.h"

namespace ingot {
namespace {

ResidualStream run_range(const Decoder& decoder, Range layers, ResidualStream stream, Pass& pass) {
  for (int64_t layer = layers.begin; layer < layers.end; ++layer)
    stream = decoder.run_layer(layer, std::move(stream), pass);
  return stream;
}

/// The last three inputs of what runs elsewhere.
TokenTraits traits_in(std::span<const Tensor> inputs) {
  const std::span last = inputs.last(3);
  return {.reach = last[0], .axes = last[1], .rows = last[2]};
}

Tensor run_elsewhere(const std::shared_ptr<const Decoder>& decoder, Range layers, const Tensor& x,
                     const Handover& handover, const ForwardOptions& options) {
  const Device& device = decoder->device_of(layers.begin);
  const auto run = [decoder, layers](std::span<const Tensor> inputs, Pass& pass) {
    pass.handover.layer_embeddings = inputs[1];
    pass.handover.traits = traits_in(inputs);
    return run_range(*decoder, layers, {inputs[0]}, pass).sum();
  };
  const TokenTraits& traits = handover.traits;
  if (options.cache == nullptr) {
    return compute_on(device,
                      {x, handover.layer_embeddings, options.positions, options.example_positions,
                       traits.reach, traits.axes, traits.rows},
                      [run](std::span<const Tensor> inputs) {
                        ComposedPass pass({.positions = inputs[2],
                                           .example_positions = inputs[3],
                                           .traits = traits_in(inputs)});
                        return run(inputs, pass);
                      });
  }
  // The states outlive a runner's graphs, and a pass with long runs or pictures is never captured.
  const CachePlaces& places = options.cache->places;
  return compute_on(
      device,
      {x, handover.layer_embeddings, places.places, places.runs, options.cache->adapter_tiles,
       traits.reach, traits.axes, traits.rows},
      [run, states = options.cache->states, element = options.cache->element,
       adapters = options.cache->adapters, long_runs = places.long_runs,
       picture_runs = options.cache->picture_runs,
       split_count =
           device.info().is_host ? 1 : places.split_count](std::span<const Tensor> inputs) {
        const CachePass cache{.states = states,
                              .element = element,
                              .places = {inputs[2], inputs[3], long_runs, split_count},
                              .dtype = inputs[0].dtype(),
                              .adapters = adapters,
                              .adapter_tiles = inputs[4],
                              .picture_runs = picture_runs};
        FusedPass pass(cache);
        return run(inputs, pass);
      });
}

}  // namespace

ResidualStream run_layers(const std::shared_ptr<const Decoder>& decoder, ResidualStream stream,
                          Pass& pass, const ForwardOptions& options) {
  const auto count = static_cast<int64_t>(decoder->layer_count());
  for (Range layers; layers.end < count; layers.begin = layers.end) {
    const Device& device = decoder->device_of(layers.begin);
    while (layers.end < count && decoder->device_of(layers.end) == device) ++layers.end;
    if (device == stream.base.device()) {
      stream = run_range(*decoder, layers, std::move(stream), pass);
    } else {
      stream = {run_elsewhere(decoder, layers, stream.sum(), pass.handover, options)};
    }
  }
  return stream;
}

}  // namespace ingot
