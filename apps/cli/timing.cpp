#include "timing.h"

#include <algorithm>
#include <cmath>

#include "core/philox.h"
#include "core/stopwatch.h"
#include "ingot/graph.h"
#include "ingot/ops.h"

namespace ingot::cli {
namespace {

// Long enough for a GPU's clock to rise.
constexpr double warmup_seconds = 0.3;
// Longer groups hide the wait at their end better; shorter ones give more samples.
constexpr double group_seconds = 0.1;
constexpr int64_t least_group_count = 3;

double time_group(const Device& device, const std::function<void()>& queue_work, int64_t size) {
  const Stopwatch stopwatch;
  for (int64_t call = 0; call < size; ++call) queue_work();
  device.synchronize();
  return stopwatch.seconds() / static_cast<double>(size);
}

}  // namespace

Timing time_work(const Device& device, const std::function<void()>& queue_work, double seconds,
                 int64_t call_count) {
  const KernelObserver observer = device.observe({});
  device.synchronize();
  double estimate = 0;
  for (const Stopwatch warmup;
       estimate == 0 || warmup.seconds() < std::min(warmup_seconds, seconds / 2);) {
    estimate = time_group(device, queue_work, 1);
  }
  if (call_count == 0)
    call_count = std::max<int64_t>(std::llround(seconds / estimate), least_group_count);
  const int64_t group_size =
      std::clamp<int64_t>(std::llround(group_seconds / estimate), 1,
                          std::max<int64_t>(call_count / least_group_count, 1));

  std::vector<double> times;
  for (int64_t left = call_count; left > 0; left -= group_size) {
    times.push_back(time_group(device, queue_work, std::min(left, group_size)));
  }
  device.observe(observer);
  if (observer) queue_work();
  std::ranges::sort(times);
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  return {median, times.front(), times.back(), call_count};
}

std::vector<int32_t> random_ids(int64_t count, int64_t limit) {
  std::vector<int32_t> ids(count);
  for (uint32_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<int32_t>(philox(0, {i})[0] % limit);
  return ids;
}

double copy_rate(const Device& device, int64_t count) {
  const Tensor source = random_normal({count}, Random(device, 0).next());
  const Tensor destination = Tensor::empty(device, {count});
  const Graph graph = Graph::capture(device, [&] { copy_into(destination, source); });
  return static_cast<double>(2 * count * sizeof(float)) /
         time_work(device, [&] { graph.replay(); }, 0.3).median_seconds;
}

double matmul_rate(const Device& device, DType dtype) {
  // Large enough to fill the device, and no larger, as a CPU would take long.
  const DeviceInfo& info = device.info();
  const int64_t size = info.is_software ? 512 : info.is_host ? 1536 : 4096;
  const Random random(device, 0);
  const Tensor a = cast(random_normal({size, size}, random.next()), dtype);
  const Tensor b = cast(random_normal({size, size}, random.next()), dtype);
  Tensor product;
  const Graph graph = Graph::capture(device, [&] { product = matmul(a, transpose(b)); });
  const Timing timing = time_work(device, [&] { graph.replay(); }, 0.3);
  return 2 * std::pow(size, 3) / timing.median_seconds;
}

}  // namespace ingot::cli
