#include "ingot/graph.h"

#include <algorithm>

#include "core/error.h"
#include "core/runtime.h"

namespace ingot {
namespace {

/// Launches that the device replays by itself, and what the host does after them.
struct Segment {
  std::span<const Launch> launches;
  std::unique_ptr<Recording> recording;
  const Launch* interlude = nullptr;
};

std::vector<Segment> record_segments(Backend& backend, std::span<const Launch> launches) {
  std::vector<Segment> segments;
  while (!launches.empty()) {
    const auto end = std::ranges::find_if(launches, &Launch::is_interlude);
    Segment& segment = segments.emplace_back(Segment{{launches.begin(), end}});
    if (!segment.launches.empty()) segment.recording = backend.record(segment.launches);
    if (end == launches.end()) break;
    segment.interlude = &*end;
    launches = {end + 1, launches.end()};
  }
  return segments;
}

}  // namespace

struct Graph::State {
  State(Device owner, const std::function<void()>& work, std::shared_ptr<Pool> pool)
      : device(std::move(owner)),
        capture(device.runtime().capture(work, std::move(pool))),
        segments(record_segments(device.runtime().backend(), capture.launches)) {}
  ~State() { device.runtime().backend().try_synchronize(); }

  Device device;
  Capture capture;
  std::vector<Segment> segments;
};

Graph Graph::capture(const Device& device, const std::function<void()>& work) {
  return Graph(std::make_shared<State>(device, work, nullptr));
}

Graph Graph::capture_beside(const std::function<void()>& work) const {
  return Graph(std::make_shared<State>(state_->device, work, state_->capture.pool));
}

void Graph::replay() const {
  Runtime& runtime = state_->device.runtime();
  if (runtime.is_capturing()) fail("cannot replay a graph while another is being captured");
  for (const auto& [launches, recording, interlude] : state_->segments) {
    if (recording) runtime.observer() ? runtime.run_observed(launches) : recording->replay();
    if (interlude != nullptr) interlude->call(runtime.backend());
  }
}

size_t Graph::launch_count() const { return state_->capture.launches.size(); }

size_t Graph::memory_bytes() const { return state_->capture.pool->size_bytes(); }

}  // namespace ingot
