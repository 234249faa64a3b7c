#include "device/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <new>

#include "core/error.h"

namespace ingot {
namespace {

// How long a worker looks for the next job before it sleeps. Waking costs about as much, and a
// step's kernels follow each other closely.
constexpr std::chrono::microseconds spin_time{100};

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
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    ++generation_;
  }
  job_posted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Job& job) {
  next_index_ = 0;
  if (job.count <= job.grain || workers_.empty()) {
    take_part(job, scratch_[0]);
  } else {
    {
      const std::scoped_lock lock(mutex_);
      job_ = &job;
      ++generation_;
    }
    job_posted_.notify_all();
    take_part(job, scratch_[0]);
    {
      const std::scoped_lock lock(mutex_);
      job_ = nullptr;
    }
    while (busy_workers_ > 0) std::this_thread::yield();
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
  for (uint64_t seen = 0;;) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    while (generation_ == seen && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    job_posted_.wait(lock, [&] { return generation_ != seen; });
    if (stopping_) return;
    seen = generation_;
    if (job_ == nullptr) continue;
    const Job& job = *job_;
    ++busy_workers_;
    lock.unlock();
    take_part(job, scratch);
    --busy_workers_;
  }
}

}  // namespace ingot
