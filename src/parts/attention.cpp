#include <algorithm>

#include "core/error.h"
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

std::vector<Tensor> axis_frequencies_of(const RopeSpec& rope, Constants& constants) {
  std::vector<Tensor> all;
  for (int axis = 0; !rope.axes.empty() && axis <= std::ranges::max(rope.axes); ++axis) {
    std::vector<float> own = rope.frequencies;
    for (size_t i = 0; i < own.size(); ++i) own[i] = rope.axes[i] == axis ? own[i] : 0;
    all.push_back(constants.of(own));
  }
  return all;
}

struct HeadPortions {
  Portion queries;
  Portion keys;
};

/// A key head goes with its queries. If key heads are too few, several processes have each.
HeadPortions share_heads(const AttentionSpec& spec, const PartContext& context) {
  const int64_t count = context.process_count();
  const int64_t queries_per_key = spec.head_count / spec.key_head_count;
  if (spec.key_head_count >= count) {
    const Portion keys = context.share_of_heads(spec.key_head_count);
    return {keys * queries_per_key, keys};
  }
  if (count % spec.key_head_count != 0 || spec.head_count % count != 0) {
    fail(
        "{} processes cannot divide attention with {} heads and {} key heads. Use at most {}, or "
        "a multiple of that which divides {}.",
        count, spec.head_count, spec.key_head_count, spec.key_head_count, spec.head_count);
  }
  const Portion queries = context.share_of_heads(spec.head_count);
  const int64_t key = queries.begin / queries_per_key;
  return {queries, {spec.key_head_count, key, key + 1}};
}

class Attention final : public LayerPart {
 public:
  Attention(const AttentionSpec& spec, const PartContext& context)
      : spec_(spec),
        shares_(share_heads(spec, context)),
        site_(context.site),
        projections_(placed_together(add_projections(context))),
        weights_{add_head_norm(context.source / "query_norm"),
                 borrows() ? std::nullopt : add_head_norm(context.source / "key_norm"),
                 context.constants.of(spec.rope.frequencies),
                 context.constants.of(spec.rope.long_frequencies),
                 spec.has_sinks
                     ? add(context.source.get("attention.sinks", {spec.head_count}, {},
                                              ParameterRole::exact, split_of({shares_.queries})))
                     : Tensor(),
                 context.constants.of(query_gains_of(spec)),
                 axis_frequencies_of(spec.rope, context.constants)},
        output_(add(context.to_stream("attention_output", shares_.queries * spec.head_size,
                                      spec.has_output_bias))) {
    spec_.head_count = shares_.queries.size();
    spec_.key_head_count = shares_.keys.size();
  }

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

  bool is_split() const override { return true; }

  Tensor attention_maps(const Tensor& x, ComposedPass& pass) const override {
    if (spec_.sight == Sight::all) fail("attention maps are not implemented for an encoder");
    return attention_maps_of(pass.heads_of(pass.project({x}, projections_), spec_, weights_),
                             spec_.scale, spec_.window, weights_.sinks);
  }

 private:
  bool borrows() const { return spec_.projected == ProjectedHeads::none; }

  std::vector<Linear> add_projections(const PartContext& context) {
    const auto projection = [&](std::string_view name, std::initializer_list<Portion> outputs) {
      return add(context.from_stream(name, outputs, spec_.has_input_bias));
    };
    const Portion queries = shares_.queries * spec_.head_size;
    const Portion keys = shares_.keys * spec_.head_size;
    if (spec_.is_packed) return {projection("query_key_value", {queries, keys, keys})};
    std::vector<Linear> layers{projection("query", {queries * (spec_.has_gates ? 2 : 1)})};
    if (!borrows()) layers.push_back(projection("key", {keys}));
    if (spec_.projected == ProjectedHeads::keys_and_values)
      layers.push_back(projection("value", {keys}));
    return layers;
  }

  std::optional<RmsNorm> add_head_norm(const ParameterSource& source) {
    if (!spec_.head_norm_epsilon) return std::nullopt;
    return add(RmsNorm(source, spec_.head_size, *spec_.head_norm_epsilon));
  }

  AttentionSpec spec_;  // With the heads of this process.
  HeadPortions shares_;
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
