#include "ingot/graph.h"

#include <algorithm>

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
  if (state_->device.runtime().is_capturing()) {
    fail("cannot replay a graph while another is being captured");
  }
  state_->recording->replay();
}

std::vector<KernelTime> Graph::profile() const {
  const std::vector<Launch>& launches = state_->capture.launches;
  const std::vector<double> seconds = state_->device.runtime().backend().time(launches);
  std::vector<KernelTime> totals;
  for (size_t i = 0; i < launches.size(); ++i) {
    auto total = std::ranges::find(totals, launches[i].name, &KernelTime::name);
    if (total == totals.end()) total = totals.insert(total, {std::string(launches[i].name)});
    total->launch_count += 1;
    total->seconds += seconds[i];
  }
  std::ranges::sort(totals, std::greater{}, &KernelTime::seconds);
  return totals;
}

size_t Graph::launch_count() const { return state_->capture.launches.size(); }

size_t Graph::memory_bytes() const { return state_->capture.pool->size_bytes(); }

}  // namespace ingot
