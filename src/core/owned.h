#pragma once

#include <functional>
#include <memory>
#include <type_traits>

namespace ingot {

/// Owns a handle of a driver or of a vendor's library.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

}  // namespace ingot
