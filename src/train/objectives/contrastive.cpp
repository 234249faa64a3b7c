#include "ingot/contrastive.h"

#include <fmt/format.h>

#include <numeric>

#include "core/error.h"
#include "model/logit_chunks.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {
namespace {

constexpr int64_t text_count = 3;
constexpr int64_t max_batch = 1 << 16;
constexpr float absent_score = -1e4F;

Tensor count_up(const Device& device) {
  std::vector<int32_t> numbers(max_batch);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::from_ids(device, {max_batch}, numbers);
}

class ContrastiveObjective final : public Objective {
 public:
  ContrastiveObjective(Embedder embedder, float scale)
      : embedder_(std::move(embedder)),
        scale_(scale),
        identity_(Tensor::from_floats(embedder_.model().device(), {text_count, text_count},
                                      std::vector<float>{1, 0, 0, 0, 1, 0, 0, 0, 1})),
        counting_(count_up(identity_.device())) {}

  std::map<std::string, std::string> settings() const override {
    return {{"--objective", "contrastive"}, {"--temperature", fmt::format("{}", 1 / scale_)}};
  }

  std::vector<std::string> measure_names() const override { return {"accuracy"}; }
  int64_t texts_in_row() const override { return text_count; }

  int64_t count(const Batch& batch, size_t begin, size_t end) const override {
    if (batch.pairs.size() < end)
      fail("the contrastive objective needs matches, and the data is of another kind");
    int64_t count = 0;
    for (size_t i = begin; i < end; ++i)
      count += batch.positions[i] == 0 && batch.pairs[i] == 1 ? 1 : 0;
    return count;
  }

  std::vector<Tensor> loss(const Model& model, const Fields& fields,
                           const ForwardOptions& options) const override {
    const auto [scores, targets, counted] = compare(model, fields, options);
    return {
        counted_mean(cross_entropy(scores, targets, {.reduction = LossReduction::none}), counted),
        counted_mean(score_tokens(scores.detach(), targets).correct, counted)};
  }

  std::vector<Tensor> totals(const Model& model, const Fields& fields) const override {
    const auto [scores, targets, counted] =
        compare(model, fields, {.example_positions = fields.positions, .traits = fields.traits});
    const TokenScores results = score_tokens(scores, targets);
    return {sum(results.losses * counted), sum(results.correct * counted)};
  }

 private:
  /// Each query's scores for all the answers and then all the negatives, the place of its own
  /// answer, and whether its row has a query.
  std::array<Tensor, 3> compare(const Model& model, const Fields& fields,
                                const ForwardOptions& options) const {
    const int64_t batch = fields.inputs.size(0);
    if (batch > max_batch)
      fail("a contrastive batch has at most {} rows, not {}", max_batch, batch);
    const Tensor shares =
        transpose(embedding(identity_, fields.pairs) * reshape(fields.weights, {batch, -1, 1}));
    const Tensor pooled =
        matmul(shares, cast(model.hidden_states(fields.inputs, options), DType::f32));
    const Tensor vectors =
        reshape(transpose(embedder_.finish(pooled), 0, 1), {text_count * batch, -1});
    const Tensor units =
        vectors * pointwise(Function::inverse_root, sum(vectors * vectors, 1, true) + 1e-12F);
    // The shares of a text sum to 1, if it is there.
    const Tensor presence = reshape(transpose(sum(shares, 2)), {-1});
    const Tensor hidden =
        relu(-slice(presence, 0, batch, text_count * batch) + 0.5F) * absent_score;
    return {linear(slice(units, 0, 0, batch), slice(units, 0, batch, text_count * batch)) * scale_ +
                hidden,
            slice(counting_, 0, 0, batch), slice(presence, 0, 0, batch)};
  }

  Embedder embedder_;
  float scale_;
  Tensor identity_;
  Tensor counting_;
};

}  // namespace

std::shared_ptr<const Objective> contrastive_objective(Embedder embedder, float scale) {
  if (!(scale > 0) || !std::isfinite(scale))
    fail("the contrastive objective's scale must be above 0 and finite, not {}", scale);
  if (embedder.rules().scores) fail("this model scores pairs, and has no vectors to train");
  return std::make_shared<ContrastiveObjective>(std::move(embedder), scale);
}

}  // namespace ingot
