#include "model/composed_pass.h"
#include "model/part.h"

namespace ingot {
namespace {

class LatentAttention final : public LayerPart {
 public:
  LatentAttention(const LatentAttentionSpec& spec, const PartContext& context)
      : spec_(spec),
        site_(context.site),
        heads_(context.share_of_heads(spec.head_count)),
        frequencies_(context.constants.of(spec.rope.frequencies)),
        projections_(placed_together(
            {add(spec.query_rank > 0
                     ? context.from_stream("query_latent", spec.query_rank, spec.has_bias)
                     : context.from_stream("query", {query_columns()})),
             add(context.from_stream("latent", spec.latent_rank + turned_size(), spec.has_bias))})),
        query_(add_query(context.source)),
        norm_(add(RmsNorm(context.source / "latent_norm", spec.latent_rank, spec.norm_epsilon))),
        key_weights_(add_by_head(context, "latent_keys.weight", spec.latent_rank, spec.plain_size)),
        value_weights_(
            add_by_head(context, "latent_values.weight", spec.value_size, spec.latent_rank)),
        output_(
            add(context.to_stream("attention_output", heads_ * spec.value_size, spec.has_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    return {pass.attend(heads_of(input, pass), spec_.scale, site_), &output_};
  }

  /// One latent takes the room of a key and a value of half its size.
  StateSpec state() const override {
    return TokenState{1, (spec_.latent_rank + turned_size() + 1) / 2};
  }

  /// Every process has the whole latent.
  bool is_split() const override { return !heads_.is_whole(); }

  Tensor attention_maps(const Tensor& x, ComposedPass& pass) const override {
    return attention_maps_of(heads_of({x}, pass).expanded(), spec_.scale);
  }

 private:
  /// What makes the queries from a latent of their own.
  struct QueryExpansion {
    RmsNorm norm;
    Linear projection;
  };

  int64_t turned_size() const { return 2 * std::ssize(spec_.rope.frequencies); }
  Portion query_columns() const { return heads_ * (spec_.plain_size + turned_size()); }

  std::optional<QueryExpansion> add_query(const ParameterSource& source) {
    if (spec_.query_rank == 0) return std::nullopt;
    return QueryExpansion{
        add(RmsNorm(source / "query_latent_norm", spec_.query_rank, spec_.norm_epsilon)),
        add(Linear(source / "query_expansion", spec_.query_rank, query_columns().total,
                   {.bias = false, .split = split_of({query_columns()})}))};
  }

  /// As a table, it keeps its stored type and takes no adapter.
  Tensor add_by_head(const PartContext& context, std::string_view name, int64_t rows,
                     int64_t columns) {
    return add(context.source.get(name, {spec_.head_count, rows, columns}, {0, initial_deviation},
                                  ParameterRole::table, split_of({heads_})));
  }

  /// Neighbours are first parted into halves, which changes no product of a query and a key.
  Tensor turned(const Tensor& heads, const Pass& pass) const {
    const Tensor halves =
        spec_.pairs_neighbours
            ? reshape(transpose(reshape(heads, {-1, turned_size() / 2, 2})), heads.shape())
            : heads;
    return rope(halves, pass.positions(), frequencies_, spec_.rope.amplitude);
  }

  LatentHeads heads_of(const LayerInput& input, Pass& pass) const {
    const std::vector<Tensor> parts = pass.project(input, projections_).parts;
    const int64_t batch = input.x.size(0);
    const int64_t time = input.x.size(1);
    const Tensor queries =
        reshape(query_ ? pass.project({query_->norm(parts[0])}, query_->projection) : parts[0],
                {batch, time, heads_.size(), -1});
    const Tensor key = slice(parts[1], 2, spec_.latent_rank, parts[1].size(2));
    return {slice(queries, 3, 0, spec_.plain_size),
            turned(slice(queries, 3, spec_.plain_size, queries.size(3)), pass),
            concatenate({norm_(slice(parts[1], 2, 0, spec_.latent_rank)),
                         reshape(turned(reshape(key, {batch, time, 1, -1}), pass), key.shape())},
                        2),
            key_weights_, value_weights_};
  }

  LatentAttentionSpec spec_;
  Site site_;
  Portion heads_;
  Tensor frequencies_;
  std::vector<Linear> projections_;  // For the queries, and for the keys and values.
  std::optional<QueryExpansion> query_;
  RmsNorm norm_;
  Tensor key_weights_;
  Tensor value_weights_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const LatentAttentionSpec& spec,
                                           const PartContext& context) {
  return std::make_shared<LatentAttention>(spec, context);
}

}  // namespace ingot
