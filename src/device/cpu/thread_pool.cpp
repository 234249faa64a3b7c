#include "device/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <new>

#include "core/error.h"

namespace ingot {
namespace {

// How long a worker looks for the next job before it sleeps. A step's kernels follow each other
// more closely, also with a GPU's share of a layer between them.
constexpr std::chrono::microseconds spin_time{500};
// A few microseconds, after which a thread that waits offers its core to others.
constexpr int pauses_per_yield = 64;

constexpr uint32_t open_door = 1U << 31;

/// Whether `is_done` within a short wait.
template <typename IsDone>
bool spin_for(const IsDone& is_done) {
  for (int i = 0; i < pauses_per_yield; ++i) {
    if (is_done()) return true;
    hwy::Pause();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

float* Scratch::floats(size_t count) {
  if (used_ == arrays_.size()) arrays_.emplace_back();
  auto& array = arrays_[used_++];
  if (array.size() < count) array.resize(count);
  return array.data();
}

ThreadPool::ThreadPool(int thread_count) : scratch_(thread_count) {
  for (int i = 1; i < thread_count; ++i) workers_.emplace_back([this, i] { serve(scratch_[i]); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Job& job) {
  next_index_ = 0;
  if (job.count <= job.grain || workers_.empty()) {
    take_part(job, scratch_[0]);
  } else {
    job_ = job;
    door_ += open_door;
    ++generation_;
    generation_.notify_all();
    take_part(job, scratch_[0]);
    door_ -= open_door;
    while (!spin_for([&] { return door_ == 0; })) continue;
  }
  if (out_of_memory_.exchange(false)) fail("cpu has no memory left for a kernel's scratch space");
}

void ThreadPool::take_part(const Job& job, Scratch& scratch) noexcept {
  try {
    for (size_t begin = 0; (begin = next_index_.fetch_add(job.grain)) < job.count;) {
      const size_t end = std::min(job.count, begin + job.grain);
      for (size_t index = begin; index < end; ++index) {
        const Scratch::Scope scope(scratch);
        job.call(job.task, index, scratch);
      }
    }
  } catch (const std::bad_alloc&) {
    out_of_memory_ = true;
  }
}

void ThreadPool::serve(Scratch& scratch) {
  for (uint32_t seen = 0;;) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    while (!spin_for([&] { return generation_ != seen; })) {
      if (std::chrono::steady_clock::now() > deadline) generation_.wait(seen);
    }
    seen = generation_;
    if (stopping_) return;
    if (++door_ > open_door) take_part(job_, scratch);
    --door_;
  }
}

}  // namespace ingot
