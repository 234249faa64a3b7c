#include <array>
#include <numeric>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/generate.h"
#include "ingot/ops.h"

namespace ingot {
namespace {

// Longer chunks fill a GPU better; shorter ones need less memory and finish sooner, which keeps a
// desktop's watchdog quiet.
constexpr size_t chunk_tokens = 512;

}  // namespace

Sequence::Sequence(Model model, int64_t capacity)
    : model_(std::move(model)),
      capacity_(capacity),
      step_inputs_(Tensor::empty(model_.device(), {2}, DType::i32)) {
  const ModelConfig& config = model_.config();
  if (capacity < 1 || capacity > config.context) {
    fail("a sequence of {} tokens does not fit the model's context of {}", capacity,
         config.context);
  }
  const auto make_rows = [&] {
    return Tensor::empty(model_.device(), {1, capacity, config.key_value_width()}, model_.dtype());
  };
  cache_.resize(config.layer_count);
  for (LayerCache& layer : cache_) layer = {make_rows(), make_rows()};
}

std::vector<float> Sequence::append(std::span<const int32_t> ids) {
  if (ids.empty()) fail("a sequence cannot be extended by no tokens");
  if (size_ + std::ssize(ids) > capacity_) {
    fail("a sequence with room for {} tokens cannot hold {}", capacity_, size_ + std::ssize(ids));
  }
  model_.check_ids(ids);
  const NoGrad no_grad;
  if (ids.size() == 1) return read_one(ids.front());

  for (; ids.size() > chunk_tokens; ids = ids.subspan(chunk_tokens)) {
    read_chunk(ids.first(chunk_tokens));
  }
  const Tensor hidden = read_chunk(ids);
  return model_.logits(slice(hidden, 1, hidden.size(1) - 1, hidden.size(1))).to_floats();
}

Tensor Sequence::read_chunk(std::span<const int32_t> ids) {
  const auto count = std::ssize(ids);
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), static_cast<int32_t>(size_));
  Tensor hidden = model_.hidden_states(
      Tensor::from_ids(model_.device(), {1, count}, ids),
      {.positions = Tensor::from_ids(model_.device(), {count}, positions), .cache = cache_});
  size_ += count;
  return hidden;
}

std::vector<float> Sequence::read_one(int32_t id) {
  if (!step_) {
    step_ = Graph::capture(model_.device(), [&] {
      step_logits_ = model_(reshape(slice(step_inputs_, 0, 0, 1), {1, 1}),
                            {.positions = slice(step_inputs_, 0, 1, 2), .cache = cache_});
    });
  }
  step_inputs_.write_ids(std::array{id, static_cast<int32_t>(size_)});
  step_->replay();
  ++size_;
  return step_logits_.to_floats();
}

}  // namespace ingot
