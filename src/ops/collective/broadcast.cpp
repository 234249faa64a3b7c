#include "ops/collective/broadcast.h"

namespace ingot {

std::string broadcast_text(ProcessGroup& group, std::string text) {
  uint64_t size = text.size();
  group.broadcast(std::as_writable_bytes(std::span(&size, 1)));
  text.resize(size);
  group.broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

void broadcast_tensors(ProcessGroup& group, const std::vector<NamedTensor>& tensors) {
  if (group.place().size == 1) return;
  const bool sends = group.place().rank == 0;
  for (const auto& [name, tensor] : tensors) {
    std::vector<std::byte> bytes =
        sends ? tensor.to_bytes()
              : std::vector<std::byte>(tensor.element_count() * size_of(tensor.dtype()));
    group.broadcast(bytes);
    if (!sends) tensor.write_bytes(bytes);
  }
}

}  // namespace ingot
