#include "model/part.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "model/fused_pass.h"
#include "ops/collective/peers.h"

namespace ingot {
namespace {

class Summed final : public LayerPart {
 public:
  Summed(std::shared_ptr<const LayerPart> part, std::shared_ptr<Peers> peers)
      : part_(std::move(part)), peers_(std::move(peers)) {
    for (const NamedTensor& parameter : part_->named_parameters()) add(parameter);
  }

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    return {peers_->sum(pass.finish((*part_)(input, pass)), pass.is_step())};
  }

  StateSpec state() const override { return part_->state(); }

 private:
  std::shared_ptr<const LayerPart> part_;
  std::shared_ptr<Peers> peers_;
};

Portion share_in_turn(int64_t count, int64_t turn, int64_t turn_count) {
  const auto start = [&](int64_t it) { return (it * count + turn_count - 1) / turn_count; };
  return {count, start(turn), start(turn + 1)};
}

}  // namespace

void Constants::move_to(const Device& device) {
  if (std::exchange(device_, device) != device) made_.clear();
}

Tensor Constants::of(const std::vector<float>& values) {
  Tensor& tensor = made_[values];
  if (!tensor.defined() && !values.empty())
    tensor = Tensor::from_floats(device_, {std::ssize(values)}, values);
  return tensor;
}

Split split_of(std::initializer_list<Portion> shares, int dimension) {
  if (std::ranges::all_of(shares, &Portion::is_whole)) return {};
  Split split{.dimension = dimension};
  for (int64_t start = 0; const Portion& share : shares) {
    split.runs.push_back({start + share.begin, start + share.end});
    start += share.total;
  }
  return split;
}

Linear PartContext::from_stream(std::string_view name, int64_t outputs, bool has_bias) const {
  return from_stream(name, {Portion{outputs}}, has_bias);
}

Linear PartContext::from_stream(std::string_view name, std::initializer_list<Portion> outputs,
                                bool has_bias) const {
  int64_t total = 0;
  for (const Portion& share : outputs) total += share.total;
  return {source / name,
          width,
          total,
          {.bias = has_bias, .standard_deviation = initial_deviation, .split = split_of(outputs)}};
}

Linear PartContext::to_stream(std::string_view name, int64_t inputs, bool has_bias) const {
  return to_stream(name, Portion{inputs}, has_bias);
}

Linear PartContext::to_stream(std::string_view name, Portion inputs, bool has_bias) const {
  return {source / name,
          inputs.total,
          width,
          {.bias = has_bias,
           .standard_deviation = initial_deviation / std::sqrt(2 * static_cast<float>(layer_count)),
           .split = split_of({inputs}, 1)}};
}

NamedTensor PartContext::untrained(std::string_view name, int64_t size, Initial initial) const {
  NamedTensor parameter = source.get(name, {size}, initial);
  parameter.tensor = parameter.tensor.detach();
  return parameter;
}

int64_t PartContext::process_count() const { return source.peers() ? source.peers()->count() : 1; }

Portion PartContext::share_of_heads(int64_t count) const {
  if (!source.peers() || count < process_count()) return {count};
  return share_in_turn(count, source.peers()->rank(), process_count());
}

Portion PartContext::share_of_columns(int64_t count) const {
  if (!source.peers()) return {count};
  const Peers& peers = *source.peers();
  // Kernels are fastest on multiples of 32, or at least of 8.
  for (const int64_t unit :
       {std::max<int64_t>(peers.column_unit(), 32), int64_t{32}, int64_t{8}, int64_t{1}}) {
    if (count % unit != 0 || count / unit < peers.count()) continue;
    return share_in_turn(count / unit, (peers.rank() + site.layer) % peers.count(), peers.count()) *
           unit;
  }
  fail("{} processes cannot divide a width of {}", peers.count(), count);
}

std::shared_ptr<const LayerPart> summed(std::shared_ptr<const LayerPart> part,
                                        const PartContext& context) {
  if (!context.source.peers() || !part->is_split()) return part;
  return std::make_shared<Summed>(std::move(part), context.source.peers());
}

std::vector<Linear> placed_together(std::vector<Linear> layers) {
  place_together(weights_of(layers));
  return layers;
}

}  // namespace ingot
