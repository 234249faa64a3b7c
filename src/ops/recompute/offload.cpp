#include "ops/recompute/offload.h"

#include <map>
#include <utility>

#include "core/runtime.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Tensors that are on their way at once, which is a layer's. With fewer, kernels wait for copies.
constexpr size_t travelling_count = 3;

}  // namespace

/// By size. Launches own the places, and the next batch of a step uses them again.
struct Offload::IdlePlaces {
  explicit IdlePlaces(Backend& /*backend*/) {}

  std::shared_ptr<HostCopy> take(size_t size_bytes) {
    while (const auto idle = places.extract(size_bytes)) {
      if (auto place = idle.mapped().lock()) return place;
    }
    return std::make_shared<HostCopy>();
  }

  std::multimap<size_t, std::weak_ptr<HostCopy>> places;
};

size_t Offload::put(const View& view) {
  if (parcels_.size() >= travelling_count) {
    Parcel& oldest = parcels_[parcels_.size() - travelling_count];
    oldest.place->finish(oldest.view);
    oldest.view.block.reset();
  }
  const View dense = contiguous(Tensor(view)).view();
  auto& idle = view.device.runtime().attachment<IdlePlaces>();
  parcels_.push_back({dense, idle.take(dense.binding().size_bytes)});
  parcels_.back().place->start_saving(dense);
  return parcels_.size() - 1;
}

View Offload::take(size_t number) {
  for (size_t ahead = 0; ahead < travelling_count && ahead <= number; ++ahead) {
    Parcel& parcel = parcels_[number - ahead];
    if (!parcel.place || parcel.view.block) continue;
    parcel.view = View::allocate(parcel.view.device, parcel.view.shape, parcel.view.dtype);
    parcel.place->start_restoring(parcel.view);
  }
  const Parcel parcel = std::exchange(parcels_[number], {});
  parcel.place->finish(parcel.view);
  parcel.view.device.runtime().attachment<IdlePlaces>().places.emplace(
      parcel.view.binding().size_bytes, parcel.place);
  return parcel.view;
}

}  // namespace ingot
