#include "ingot/graph.h"

#include "core/error.h"
#include "core/runtime.h"

namespace ingot {

struct Graph::State {
  State(Device owner, const std::function<void()>& work)
      : device(std::move(owner)),
        capture(device.runtime().capture(work)),
        recording(device.runtime().backend().record(capture.launches)) {}
  ~State() { device.runtime().backend().try_synchronize(); }

  Device device;
  Capture capture;
  std::unique_ptr<Recording> recording;
};

Graph Graph::capture(const Device& device, const std::function<void()>& work) {
  return Graph(std::make_shared<State>(device, work));
}

void Graph::replay() const {
  Runtime& runtime = state_->device.runtime();
  if (runtime.is_capturing()) fail("cannot replay a graph while another is being captured");
  if (runtime.observer()) return runtime.run_observed(state_->capture.launches);
  state_->recording->replay();
}

size_t Graph::launch_count() const { return state_->capture.launches.size(); }

size_t Graph::memory_bytes() const { return state_->capture.pool->size_bytes(); }

}  // namespace ingot
