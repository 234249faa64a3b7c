#include "ops/collective/broadcast.h"

namespace ingot {

std::string broadcast_text(ProcessGroup& group, std::string text) {
  uint64_t size = text.size();
  group.broadcast(std::as_writable_bytes(std::span(&size, 1)));
  text.resize(size);
  group.broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace ingot
