#include "model/split.h"

#include <algorithm>
#include <utility>

#include "core/runtime.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "ops/collective/peers.h"

namespace ingot {
namespace {

/// Where the ids of a tensor lie, or nothing.
struct IdsOnDevice {
  Binding binding;
  Shape shape;

  void put_into(Packet& packet, Backend& backend) const {
    std::vector<int32_t> ids(binding.size_bytes / sizeof(int32_t));
    if (!ids.empty())
      backend.read(binding.buffer(), binding.offset_bytes, std::as_writable_bytes(std::span(ids)));
    packet.put(shape, ids);
  }
};

Tensor take_ids(Packet& packet, const Device& device) {
  const auto shape = packet.take<Shape>();
  const auto ids = packet.take<std::vector<int32_t>>();
  return ids.empty() ? Tensor() : Tensor::from_ids(device, shape, ids);
}

}  // namespace

HostTensor share_of(const HostTensor& whole, const Split& split) {
  HostTensor share = HostTensor::zeros(whole.dtype, split.held_shape(whole.shape));
  if (split.is_zeroed) return share;
  if (split.runs.empty()) return whole;
  const int64_t inner =
      element_count({whole.shape.begin() + split.dimension + 1, whole.shape.end()});
  const auto bytes_of = [&](int64_t count) { return size_of(whole.dtype, count * inner); };
  auto next = share.bytes.begin();
  for (size_t start = 0; start < whole.bytes.size();
       start += bytes_of(whole.shape[split.dimension])) {
    for (const auto& [begin, end] : split.runs)
      next = std::copy_n(&whole.bytes[start + bytes_of(begin)], bytes_of(end - begin), next);
  }
  return share;
}

void check_blocks(const ParameterInfo& info, DType dtype) {
  if (info.split.dimension + 1 < std::ssize(info.shape)) return;
  for (const auto& [begin, end] : info.split.runs) {
    if (begin % block_length(dtype) == 0 && end % block_length(dtype) == 0) continue;
    fail(
        "this process would hold the columns from {} to {} of {}, but {} keeps them in blocks of "
        "{}. Use fewer processes, or a file with shorter blocks or with floats.",
        begin, end, info.name, to_string(dtype), block_length(dtype));
  }
}

void write_share(const StoredParameter& parameter, const ParameterInfo& info, const Tensor& tensor,
                 int64_t piece_elements, const std::function<void()>& written) {
  int64_t written_count = 0;
  const auto append = [&](const HostTensor& rows) {
    const int64_t first = std::exchange(written_count, written_count + rows.shape[0]);
    Tensor(tensor.view().slice(0, {first, written_count})).write_bytes(rows.bytes);
    written();
  };
  const std::vector<Range> pieces = parameter.pieces(piece_elements);
  if (info.split.dimension > 0 || info.split.is_zeroed || pieces.size() == 1) {
    for (const Range rows : pieces)
      append(share_of(parameter.read(rows, tensor.dtype()), info.split));
    return;
  }
  // The rows of other processes are never read.
  for (const auto& [begin, end] : info.split.runs) {
    for (const Range piece : pieces) {
      const Range rows{std::max(begin, piece.begin), std::min(end, piece.end)};
      if (rows.size() > 0) append(parameter.read(rows, tensor.dtype()));
    }
  }
}

void tell_of_pass(const std::shared_ptr<Peers>& peers, const Tensor& ids,
                  const ForwardOptions& options) {
  Launch launch{.name = "tell_of_pass", .is_interlude = true};
  std::vector<Tensor> packed;  // Keeps their memory from each other.
  std::vector<IdsOnDevice> inputs;
  for (const Tensor& input : {ids, options.positions, options.example_positions}) {
    IdsOnDevice& place = inputs.emplace_back();
    if (!input.defined()) continue;
    place = {packed.emplace_back(contiguous(input)).view().binding(), input.shape()};
    launch.arguments.push_back({.kind = Argument::Kind::input, .binding = place.binding});
  }
  launch.call = [peers, inputs](Backend& backend) {
    peers->tell([&] {
      Packet packet;
      packet.put(Cue::whole_pass);
      for (const IdsOnDevice& input : inputs) input.put_into(packet, backend);
      return packet;
    });
  };
  Runtime& runtime = ids.device().runtime();
  runtime.is_capturing() ? runtime.submit(std::move(launch)) : launch.call(runtime.backend());
}

void follow_pass(const Model& model, Packet& packet) {
  const NoGrad no_grad;
  const Tensor ids = take_ids(packet, model.device());
  const Tensor positions = take_ids(packet, model.device());
  model.hidden_states(
      ids, {.positions = positions, .example_positions = take_ids(packet, model.device())});
}

}  // namespace ingot
