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

std::shared_ptr<ProcessGroup> ProcessGroup::alone() { return std::make_shared<Alone>(); }

}  // namespace ingot
