#include "model/composed_pass.h"
#include "model/part.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {
namespace {

/// u8 `[query, key]`: 0 for the keys that lie before a query's window.
Tensor window_mask(const Device& device, int64_t time, int64_t window) {
  std::vector<std::byte> mask;
  for (int64_t query = 0; query < time; ++query) {
    for (int64_t key = 0; key < time; ++key) mask.push_back(std::byte{query - key < window});
  }
  return Tensor::from_bytes(device, {time, time}, DType::u8, mask);
}

class Attention final : public LayerPart {
 public:
  Attention(const AttentionSpec& spec, const PartContext& context)
      : spec_(spec),
        site_(context.site),
        projections_(placed_together(add_projections(context))),
        weights_{add_head_norm(context.source / "query_norm"),
                 add_head_norm(context.source / "key_norm"),
                 context.constants.of(spec.rope.frequencies)},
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
    return TokenState{spec_.key_head_count, spec_.head_size, spec_.window};
  }

  // Flash attention never stores its weights, so they are computed the plain way.
  Tensor attention_maps(const Tensor& x, const Tensor& positions) const override {
    ComposedPass pass({.positions = positions});
    const ComposedPass::Heads heads =
        pass.heads_of(pass.project({x}, projections_), spec_, weights_);
    const auto by_head = [](const Tensor& part) { return transpose(cast(part, DType::f32), 1, 2); };
    const int64_t batch = x.size(0);
    const int64_t time = x.size(1);
    const Tensor sharing =
        reshape(by_head(heads.query), {batch, spec_.key_head_count, -1, spec_.head_size});
    const Tensor scores = matmul(sharing, transpose(by_head(heads.key)));
    return softmax(
        reshape(scores, {batch, -1, time, time}),
        {.scale = spec_.scale,
         .mask = spec_.window > 0 ? window_mask(x.device(), time, spec_.window) : Tensor(),
         .causal = true});
  }

 private:
  std::vector<Linear> add_projections(const PartContext& context) {
    const auto projection = [&](std::string_view name, int64_t head_count) {
      return add(context.from_stream(name, head_count * spec_.head_size, spec_.has_input_bias));
    };
    if (spec_.is_packed) return {projection("query_key_value", 3 * spec_.head_count)};
    return {projection("query", (spec_.has_gates ? 2 : 1) * spec_.head_count),
            projection("key", spec_.key_head_count), projection("value", spec_.key_head_count)};
  }

  std::optional<RmsNorm> add_head_norm(const ParameterSource& source) {
    if (!spec_.head_norm_epsilon) return std::nullopt;
    return add(RmsNorm(source, spec_.head_size, *spec_.head_norm_epsilon));
  }

  AttentionSpec spec_;
  Site site_;
  std::vector<Linear> projections_;  // Query, key and value, or one that gives all three.
  HeadWeights weights_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const AttentionSpec& spec, const PartContext& context) {
  return std::make_shared<Attention>(spec, context);
}

}  // namespace ingot
