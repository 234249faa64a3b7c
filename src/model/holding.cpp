#include "model/holding.h"

#include <algorithm>

namespace ingot {
namespace {

size_t bytes_in(const Tensor& x) { return size_of(x.dtype(), x.element_count()); }

std::vector<std::byte> read_own(const Held& part) {
  if (!part.home) return part.tensor.to_bytes();
  const Bytes bytes = part.home->bytes(part.tensor.view());
  return {bytes.begin(), bytes.end()};
}

void write_own(const Held& part, Bytes bytes) {
  if (!part.home) return part.tensor.write_bytes(bytes);
  std::ranges::copy(bytes, part.home->bytes(part.tensor.view()).begin());
}

}  // namespace

Shape Holding::shape() const {
  Shape whole = parts.front().tensor.shape();
  for (const Held& part : std::span(parts).subspan(1)) whole[0] += part.tensor.size(0);
  return whole;
}

HostTensor Holding::read(ProcessGroup& group) const {
  const int rank = group.place().rank;
  HostTensor whole{dtype(), shape()};
  for (const Held& part : parts) {
    const int sender = std::max(part.owner, 0);
    std::vector<std::byte> bytes;
    if (rank == sender) bytes = read_own(part);
    if (sender != 0) {
      bytes.resize(bytes_in(part.tensor));
      group.broadcast_from(sender, bytes);
    }
    if (rank != 0) continue;
    if (whole.bytes.empty()) std::swap(whole.bytes, bytes);
    whole.bytes.insert(whole.bytes.end(), bytes.begin(), bytes.end());
  }
  return whole;
}

void Holding::write(ProcessGroup& group, Bytes bytes) const {
  const ProcessGroup::Place place = group.place();
  for (size_t start = 0; const Held& part : parts) {
    const size_t size_bytes = bytes_in(part.tensor);
    Bytes own = place.rank == 0 ? bytes.subspan(start, size_bytes) : Bytes();
    std::vector<std::byte> sent;
    if (place.size > 1 && part.owner != 0) {
      sent.assign(own.begin(), own.end());
      sent.resize(size_bytes);
      group.broadcast(sent);
      own = sent;
    }
    if (part.owner == Held::everyone || part.owner == place.rank) write_own(part, own);
    start += size_bytes;
  }
}

HostTensors read_holdings(const std::vector<Holding>& holdings, ProcessGroup& group) {
  HostTensors all;
  for (const Holding& holding : holdings) all[holding.name] = holding.read(group);
  return all;
}

}  // namespace ingot
