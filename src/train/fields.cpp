#include "train/fields.h"

#include "core/error.h"
#include "ingot/ops.h"
#include "train/check_batch.h"

namespace ingot {

Fields make_fields(const Device& device, const Shape& shape, bool is_packed, bool has_objective) {
  const auto field = [&](bool is_wanted, DType dtype) {
    return is_wanted ? Tensor::empty(device, shape, dtype) : Tensor();
  };
  return {field(true, DType::i32), field(true, DType::i32), field(is_packed, DType::i32),
          field(has_objective, DType::f32), field(has_objective, DType::i32)};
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
  return {part_of(fields.inputs, index), part_of(fields.targets, index),
          part_of(fields.positions, index), part_of(fields.weights, index),
          part_of(fields.pairs, index)};
}

std::shared_ptr<const Objective> objective_or_usual(std::shared_ptr<const Objective> given) {
  return given ? std::move(given) : std::make_shared<Objective>();
}

Tensor side_by_side(std::vector<Tensor> scalars) {
  for (Tensor& scalar : scalars) scalar = reshape(scalar, {1, 1});
  return concatenate(scalars, 1);
}

}  // namespace ingot
