#pragma once

#include <hwy/aligned_allocator.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace ingot {

/// A thread's working memory. It grows to the largest need and then allocates no more.
class alignas(64) Scratch {
 public:
  /// Aligned for any vector, uninitialised, and valid until the task ends.
  float* floats(size_t count);

  /// Gives back what was taken during its life, for a function that a task calls many times.
  class Scope {
   public:
    explicit Scope(Scratch& scratch) : scratch_(scratch), used_(scratch.used_) {}
    ~Scope() { scratch_.used_ = used_; }

   private:
    Scratch& scratch_;
    size_t used_;
  };

 private:
  std::vector<hwy::AlignedVector<float>> arrays_;
  size_t used_ = 0;
};

class ThreadPool {
 public:
  explicit ThreadPool(int thread_count);
  ~ThreadPool();

  /// Calls `task(index, scratch)` for each index below `count`, on the calling thread too, and
  /// returns when all are done. Indices go to threads in runs of `grain`.
  template <typename Task>
  void for_each(size_t count, size_t grain, const Task& task) {
    run({count, grain, &task, [](const void* erased, size_t index, Scratch& scratch) {
           (*static_cast<const Task*>(erased))(index, scratch);
         }});
  }

  int thread_count() const { return static_cast<int>(scratch_.size()); }

 private:
  struct Job {
    size_t count = 0;
    size_t grain = 1;
    const void* task = nullptr;
    void (*call)(const void* task, size_t index, Scratch& scratch) = nullptr;
  };

  void run(const Job& job);
  void take_part(const Job& job, Scratch& scratch) noexcept;
  void serve(Scratch& scratch);

  // Each of the three counters has a cache line of its own, as all threads want them at once.
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  Job job_;  // Workers read it only inside an open door.
  std::atomic<bool> stopping_ = false;
  /// The workers that are inside, and `open_door` while more may join. No job waits for a worker
  /// that comes late.
  alignas(64) std::atomic<uint32_t> door_ = 0;
  alignas(64) std::atomic<size_t> next_index_ = 0;
  alignas(64) std::atomic<bool> out_of_memory_ = false;
  std::vector<Scratch> scratch_;
  std::vector<std::thread> workers_;
};

}  // namespace ingot
