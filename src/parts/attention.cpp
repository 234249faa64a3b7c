#include "model/composed_pass.h"
#include "model/part.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {
namespace {

/// Empty unless queries grow.
std::vector<float> query_gains_of(const AttentionSpec& spec) {
  std::vector<float> gains(spec.growth.rate != 0 ? spec.context : 0);
  for (int64_t first = 0; first < std::ssize(gains); first += spec.growth.period) {
    std::fill_n(&gains[first], std::min(spec.growth.period, spec.context - first),
                spec.growth.gain_at(first));
  }
  return gains;
}

class Attention final : public LayerPart {
 public:
  Attention(const AttentionSpec& spec, const PartContext& context)
      : spec_(spec),
        site_(context.site),
        projections_(placed_together(add_projections(context))),
        weights_{add_head_norm(context.source / "query_norm"),
                 borrows() ? std::nullopt : add_head_norm(context.source / "key_norm"),
                 context.constants.of(spec.rope.frequencies),
                 context.constants.of(spec.rope.long_frequencies),
                 spec.has_sinks ? add(context.source.get("attention.sinks", {spec.head_count}, {}))
                                : Tensor(),
                 context.constants.of(query_gains_of(spec))},
        output_(add(context.to_stream("attention_output", spec.head_count * spec.head_size,
                                      spec.has_output_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Projected projected = pass.project(input, projections_);
    const Tensor heads = pass.attend(projected, spec_, weights_, site_);
    if (!spec_.has_gates) return {heads, &output_};
    const Tensor gates = half_of_each_head(projected.parts[0], spec_.head_size, 1);
    return {heads * pointwise(Function::sigmoid, gates), &output_};
  }

  StateSpec state() const override {
    if (borrows()) return {};
    return TokenState{spec_.key_head_count, spec_.head_size, spec_.window};
  }

  Tensor attention_maps(const Tensor& x, ComposedPass& pass) const override {
    return attention_maps_of(pass.heads_of(pass.project({x}, projections_), spec_, weights_),
                             spec_.scale, spec_.window, weights_.sinks);
  }

 private:
  bool borrows() const { return spec_.projected == ProjectedHeads::none; }

  std::vector<Linear> add_projections(const PartContext& context) {
    const auto projection = [&](std::string_view name, int64_t head_count) {
      return add(context.from_stream(name, head_count * spec_.head_size, spec_.has_input_bias));
    };
    if (spec_.is_packed)
      return {projection("query_key_value", spec_.head_count + 2 * spec_.key_head_count)};
    std::vector<Linear> layers{projection("query", (spec_.has_gates ? 2 : 1) * spec_.head_count)};
    if (!borrows()) layers.push_back(projection("key", spec_.key_head_count));
    if (spec_.projected == ProjectedHeads::keys_and_values)
      layers.push_back(projection("value", spec_.key_head_count));
    return layers;
  }

  std::optional<RmsNorm> add_head_norm(const ParameterSource& source) {
    if (!spec_.head_norm_epsilon) return std::nullopt;
    return add(RmsNorm(source, spec_.head_size, *spec_.head_norm_epsilon));
  }

  AttentionSpec spec_;
  Site site_;
  std::vector<Linear> projections_;  // Query, and any key and value; or one for all three.
  HeadWeights weights_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const AttentionSpec& spec, const PartContext& context) {
  return std::make_shared<Attention>(spec, context);
}

}  // namespace ingot
