#include "ops/recompute/host_copy.h"

#include <algorithm>

#include "core/runtime.h"

namespace ingot {

Shelf& HostCopy::shelf(Backend& backend, size_t size_bytes) {
  if (shelf_) return *shelf_;
  shelf_ = backend.make_shelf(size_bytes);
  if (starts_as_zeros_) std::ranges::fill(shelf_->bytes(), std::byte{});
  return *shelf_;
}

void HostCopy::queue(const char* name, const View& view, bool writes,
                     void (*step)(Shelf&, const Binding&)) {
  Runtime& runtime = view.device.runtime();
  const Binding binding = view.binding();
  Launch launch{
      .name = name,
      .arguments = {{.kind = writes ? Argument::Kind::output : Argument::Kind::input,
                     .binding = binding}},
      .call = [self = shared_from_this(), binding,
               step](Backend& backend) { step(self->shelf(backend, binding.size_bytes), binding); },
      .is_interlude = !runtime.backend().records_shelves()};
  runtime.is_capturing() ? runtime.submit(std::move(launch)) : launch.call(runtime.backend());
}

void HostCopy::start_saving(const View& source) {
  queue("save_on_host", source, false, [](Shelf& it, const Binding& own) { it.start_saving(own); });
}

void HostCopy::start_restoring(const View& destination) {
  queue("restore_from_host", destination, true,
        [](Shelf& it, const Binding& own) { it.start_restoring(own); });
}

void HostCopy::finish(const View& view) {
  if (!view.device.runtime().backend().records_shelves()) return;
  queue("wait_for_host", view, false, [](Shelf& it, const Binding&) { it.finish(); });
}

std::span<std::byte> HostCopy::bytes(const View& outline) {
  Backend& backend = outline.device.runtime().backend();
  backend.synchronize();
  return shelf(backend, size_of(outline.dtype, outline.element_count())).bytes();
}

}  // namespace ingot
