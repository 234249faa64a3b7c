#include "train/fields.h"

#include "core/error.h"
#include "ingot/ops.h"
#include "model/insets.h"
#include "train/check_batch.h"

namespace ingot {
namespace {

/// Each example is a stretch.
void write_example_traits(const Model& model, const Batch& batch, const Fields& fields) {
  if (!batch.percepts.empty() && !fields.traits.rows.defined())
    fail("the batch has pictures or sounds, and the step has no room for them");
  if (!fields.traits.rows.defined() && !fields.traits.reach.defined()) return;
  std::map<size_t, Insets> insets;
  std::vector<Stretch> stretches;
  for (size_t first = 0, end = 1; first < batch.inputs.size(); first = end++) {
    while (end % fields.inputs.size(-1) != 0 &&
           (batch.positions.empty() || batch.positions[end] != 0))
      ++end;
    Insets* own = nullptr;
    if (const auto found = batch.percepts.find(first); found != batch.percepts.end()) {
      own = &(insets[first] =
                  Insets(std::span(batch.inputs).subspan(first, end - first), found->second));
      own->hold_from(0);
    }
    stretches.push_back({own, 0, static_cast<int64_t>(end - first), static_cast<int64_t>(first)});
  }
  write_traits(model, stretches, fields.traits);
}

}  // namespace

Fields make_fields(const Model& model, const Shape& shape, const StepOptions& options) {
  const auto field = [&](bool is_wanted, DType dtype) {
    return is_wanted ? Tensor::empty(model.device(), shape, dtype) : Tensor();
  };
  const bool has_objective = options.objective != nullptr;
  return {field(true, DType::i32),
          field(true, DType::i32),
          field(options.packed, DType::i32),
          field(has_objective, DType::f32),
          field(has_objective, DType::i32),
          make_traits(model, shape, model.dtype(), options.percept_depth)};
}

void write_fields(const Model& model, Batch batch, const Fields& fields) {
  check_batch(model, batch);
  const auto size = static_cast<size_t>(fields.inputs.element_count());
  const auto write = [&](const Tensor& field, std::vector<int32_t>& ids, int32_t padding) {
    if (!field.defined()) return;
    ids.resize(size, padding);
    field.write_ids(ids);
  };
  if (!batch.weights.empty() && !fields.weights.defined())
    fail("the batch has weights, as preferences do, and no objective to take them");
  write_example_traits(model, batch, fields);
  write(fields.inputs, batch.inputs, 0);
  write(fields.targets, batch.targets, ignored_target);
  write(fields.positions, batch.positions, 0);
  write(fields.pairs, batch.pairs, 0);
  if (!fields.weights.defined()) return;
  batch.weights.resize(size, 0);
  fields.weights.write_floats(batch.weights);
}

Tensor part_of(const Tensor& x, int64_t index) {
  if (!x.defined()) return x;
  return reshape(slice(x, 0, index, index + 1), Shape(x.shape().begin() + 1, x.shape().end()));
}

Fields part_of(const Fields& fields, int64_t index) {
  const TokenTraits& traits = fields.traits;
  return {part_of(fields.inputs, index),
          part_of(fields.targets, index),
          part_of(fields.positions, index),
          part_of(fields.weights, index),
          part_of(fields.pairs, index),
          {.reach = part_of(traits.reach, index),
           .axes = part_of(traits.axes, index),
           .rows = part_of(traits.rows, index),
           .is_text = part_of(traits.is_text, index)}};
}

std::shared_ptr<const Objective> objective_or_usual(std::shared_ptr<const Objective> given) {
  return given ? std::move(given) : std::make_shared<Objective>();
}

Tensor side_by_side(std::vector<Tensor> scalars) {
  for (Tensor& scalar : scalars) scalar = reshape(scalar, {1, 1});
  return concatenate(scalars, 1);
}

}  // namespace ingot
