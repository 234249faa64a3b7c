#pragma once

#include <memory>
#include <vector>

#include "core/backend.h"
#include "core/view.h"

namespace ingot {

/// Tensors that wait in the host's memory from a forward pass to its backward pass, which takes
/// them in about the opposite order. The device holds only the few that are on their way.
class Offload {
 public:
  /// Returns its number. Nothing may write to `view` afterwards.
  size_t put(const View& view);
  /// Once for each number.
  View take(size_t number);

 private:
  struct Place;
  struct IdlePlaces;
  struct Parcel {
    View view;  ///< Has no block while the tensor is only on the host.
    std::shared_ptr<Place> place;
  };

  static void queue(const char* name, const Parcel& parcel, bool writes,
                    void (*step)(Shelf&, const Binding&));
  static void finish_copy(const Parcel& parcel);

  std::vector<Parcel> parcels_;
};

}  // namespace ingot
