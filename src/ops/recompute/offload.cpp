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

/// Its memory is taken on first use, so that a step which does not fit the device takes none.
struct Offload::Place {
  std::unique_ptr<Shelf> shelf;
};

/// By size. Launches own the places, and the next batch of a step uses them again.
struct Offload::IdlePlaces {
  explicit IdlePlaces(Backend& /*backend*/) {}

  std::shared_ptr<Place> take(size_t size_bytes) {
    while (const auto idle = places.extract(size_bytes)) {
      if (auto place = idle.mapped().lock()) return place;
    }
    return std::make_shared<Place>();
  }

  std::multimap<size_t, std::weak_ptr<Place>> places;
};

void Offload::queue(const char* name, const Parcel& parcel, bool writes,
                    void (*step)(Shelf&, const Binding&)) {
  Runtime& runtime = parcel.view.device.runtime();
  const Binding binding = parcel.view.binding();
  runtime.submit({.name = name,
                  .arguments = {{.kind = writes ? Argument::Kind::output : Argument::Kind::input,
                                 .binding = binding}},
                  .call =
                      [place = parcel.place, binding, step](Backend& backend) {
                        if (!place->shelf) place->shelf = backend.make_shelf(binding.size_bytes);
                        step(*place->shelf, binding);
                      },
                  .is_interlude = !runtime.backend().records_shelves()});
}

void Offload::finish_copy(const Parcel& parcel) {
  if (!parcel.view.device.runtime().backend().records_shelves()) return;
  queue("wait_for_host", parcel, false, [](Shelf& shelf, const Binding&) { shelf.finish(); });
}

size_t Offload::put(const View& view) {
  if (parcels_.size() >= travelling_count) {
    Parcel& oldest = parcels_[parcels_.size() - travelling_count];
    finish_copy(oldest);
    oldest.view.block.reset();
  }
  const View dense = contiguous(Tensor(view)).view();
  auto& idle = view.device.runtime().attachment<IdlePlaces>();
  queue("save_on_host", parcels_.emplace_back(Parcel{dense, idle.take(dense.binding().size_bytes)}),
        false, [](Shelf& shelf, const Binding& source) { shelf.start_saving(source); });
  return parcels_.size() - 1;
}

View Offload::take(size_t number) {
  for (size_t ahead = 0; ahead < travelling_count && ahead <= number; ++ahead) {
    Parcel& parcel = parcels_[number - ahead];
    if (!parcel.place || parcel.view.block) continue;
    parcel.view = View::allocate(parcel.view.device, parcel.view.shape, parcel.view.dtype);
    queue("restore_from_host", parcel, true,
          [](Shelf& shelf, const Binding& destination) { shelf.start_restoring(destination); });
  }
  const Parcel parcel = std::exchange(parcels_[number], {});
  finish_copy(parcel);
  parcel.view.device.runtime().attachment<IdlePlaces>().places.emplace(
      parcel.view.binding().size_bytes, parcel.place);
  return parcel.view;
}

}  // namespace ingot
