#include <algorithm>
#include <vector>

#include "ingot/process_group.h"

namespace ingot {
namespace {

class Alone final : public ProcessGroup {
 public:
  Place place() const override { return {}; }
  void broadcast(std::span<std::byte> /*bytes*/) override {}
  void sum(std::span<float> /*values*/) override {}
  void sum(std::span<double> /*values*/) override {}
};

}  // namespace

void ProcessGroup::broadcast_from(int rank, std::span<std::byte> bytes) {
  if (rank == 0) return broadcast(bytes);
  std::vector<float> values(bytes.size());
  if (rank == place().rank)
    std::ranges::transform(bytes, values.begin(), [](std::byte it) { return float(it); });
  sum(values);
  std::ranges::transform(values, bytes.begin(), [](float it) { return std::byte(uint8_t(it)); });
}

std::shared_ptr<ProcessGroup> ProcessGroup::alone() { return std::make_shared<Alone>(); }

}  // namespace ingot
