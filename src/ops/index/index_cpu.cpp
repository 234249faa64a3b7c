#include <cmath>
#include <tuple>

#include "kernels/index.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const GatherInLines& arguments, ThreadPool& threads) {
  threads.for_each(arguments.line_count, grain_for(arguments.count), [&](size_t line, Scratch&) {
    const float* x = elements<float>(arguments.x) + line * arguments.length;
    const uint32_t* ids = elements<uint32_t>(arguments.ids) + line * arguments.count;
    std::transform(ids, ids + arguments.count,
                   elements<float>(arguments.y) + line * arguments.count,
                   [&](uint32_t id) { return id < arguments.length ? x[id] : NAN; });
  });
}

void run_on_host(const ScatterInLines& arguments, ThreadPool& threads) {
  threads.for_each(arguments.line_count, grain_for(arguments.count), [&](size_t line, Scratch&) {
    const float* values = elements<float>(arguments.values) + line * arguments.count;
    const uint32_t* ids = elements<uint32_t>(arguments.ids) + line * arguments.count;
    float* y = elements<float>(arguments.y) + line * arguments.length;
    bool is_spoilt = false;
    for (size_t i = arguments.begin; i < arguments.end; ++i) {
      is_spoilt |= ids[i] >= arguments.length;
      if (ids[i] < arguments.length) y[ids[i]] = values[i] + (arguments.adds ? y[ids[i]] : 0);
    }
    if (is_spoilt) y[0] = NAN;
  });
}

void run_on_host(const FindNextLargest& arguments, ThreadPool& threads) {
  threads.for_each(arguments.line_count, grain_for(arguments.length), [&](size_t line, Scratch&) {
    const float* x = elements<float>(arguments.x) + line * arguments.length;
    int32_t* ids = elements<int32_t>(arguments.ids) + line * arguments.count;
    const auto standing = [&](int32_t id) {
      return std::tuple(std::isnan(x[id]), std::isnan(x[id]) ? 0 : x[id], -id);
    };
    int32_t best = -1;
    for (int32_t id = 0; id < static_cast<int32_t>(arguments.length); ++id) {
      if ((best < 0 || standing(best) < standing(id)) &&
          (arguments.rank == 0 || standing(id) < standing(ids[arguments.rank - 1])))
        best = id;
    }
    ids[arguments.rank] = best;
  });
}

void run_on_host(const WidenIds& arguments, ThreadPool& /*threads*/) {
  std::copy_n(elements<int32_t>(arguments.ids), arguments.count, elements<float>(arguments.y));
}

}  // namespace ingot::kernels
