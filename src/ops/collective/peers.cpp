#include "ops/collective/peers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "core/hash.h"
#include "core/runtime.h"
#include "core/view.h"
#include "ingot/ops.h"
#include "ops/collective/broadcast.h"
#include "os/environment.h"
#include "os/host.h"

namespace ingot {
namespace {

/// Few enough bits for a double to hold.
uint64_t short_hash(const std::string& text) {
  return stable_hash(std::as_bytes(std::span(text))) >> 12;
}

/// Launchers may show each process one GPU, and all of those are "cuda:0".
std::string identity_of(const Device& device) {
  return fmt::format("{} {} {}", os::machine_name(), device.name(),
                     device.info().is_host ? "" : os::variable("CUDA_VISIBLE_DEVICES"));
}

/// All that decides how a device lays out a pass.
std::string kind_of(const Device& device) {
  const DeviceInfo& info = device.info();
  return fmt::format("{} {} {} {}", info.name.substr(0, info.name.find(':')), info.cuda_capability,
                     info.is_host ? 0 : info.compute_units,
                     device.runtime().options().deterministic);
}

size_t distinct_count(const std::vector<double>& values) {
  return std::set(values.begin(), values.end()).size();
}

}  // namespace

Peers::Peers(std::shared_ptr<ProcessGroup> group, Device device, int64_t column_unit)
    : group_(std::move(group)), device_(std::move(device)), column_unit_(column_unit) {
  Runtime& runtime = device_.runtime();
  if (distinct_count(gather(short_hash(kind_of(device_)))) > 1) {
    fail(
        "processes that divide a model need devices of one kind, with the same options. Rank {} "
        "has {} ({}).",
        rank(), device_.name(), device_.info().hardware);
  }
  if (runtime.options().deterministic && count() > 2)
    fail("--deterministic takes at most two processes: the order of a longer sum is not fixed");
  const std::vector<double> identities = gather(short_hash(identity_of(device_)));
  sharer_count_ = std::ranges::count(identities, identities[rank()]);
  // NCCL refuses processes that share a GPU.
  reducer_ = device_.info().cuda_capability > 0 && distinct_count(identities) == identities.size()
                 ? make_nccl_reducer(runtime.backend(), *group_)
                 : make_host_reducer(runtime.backend(), group_);
}

Peers::~Peers() { tell_if_in_step(Packet().put(Cue::end)); }

std::vector<double> Peers::gather(uint64_t own) const {
  std::vector<double> all(count());
  all[rank()] = static_cast<double>(own);
  group_->sum(all);
  return all;
}

void Peers::measure_memory() {
  // These wait until all have loaded, and make NCCL allocate what it needs.
  const Tensor probe = zeros(device_, {1});
  broadcast(sum(probe, true));
  device_.runtime().synchronize();
  const std::optional<size_t> own = device_.runtime().free_bytes();
  const double least = std::ranges::min(gather(own.value_or(0) / sharer_count_));
  if (own) free_bytes_ = static_cast<size_t>(least);
}

void Peers::queue(std::string_view name, const Tensor& x, void (Reducer::*work)(const Binding&),
                  bool is_captured_alike) {
  const Binding binding = x.view().binding();
  Launch launch{.name = name,
                .arguments = {{.kind = Argument::Kind::output, .binding = binding}},
                .call = [self = shared_from_this(), work,
                         binding](Backend&) { (*self->reducer_.*work)(binding); },
                .is_interlude = !is_captured_alike || !reducer_->is_recordable()};
  Runtime& runtime = device_.runtime();
  runtime.is_capturing() ? runtime.submit(std::move(launch)) : launch.call(runtime.backend());
}

Tensor Peers::sum(const Tensor& x, bool is_captured_alike) {
  Tensor total = contiguous(x.detach());
  queue("sum_over_processes", total, &Reducer::sum, is_captured_alike);
  return total;
}

void Peers::broadcast(const Tensor& x) { queue("broadcast", x, &Reducer::broadcast, true); }

void Peers::tell(const std::function<Packet()>& describe) {
  if (rank() != 0) return;
  if (!is_in_step_) fail("a pass has failed, and the other processes are still waiting within it");
  broadcast_text(*group_, describe().bytes());
}

void Peers::tell_if_in_step(const Packet& packet) noexcept {
  try {
    tell([&] { return packet; });
  } catch (const std::exception&) {
    is_in_step_ = false;
  }
}

Packet Peers::listen() { return Packet(broadcast_text(*group_, {})); }

Peers::Commitment::~Commitment() {
  if (peers_ != nullptr && std::uncaught_exceptions() > exception_count_)
    peers_->is_in_step_ = false;
}

}  // namespace ingot
