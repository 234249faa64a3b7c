#pragma once

#include <hwy/aligned_allocator.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace ingot {

/// A thread's working memory. It grows to the largest need and then allocates no more.
class Scratch {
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

  std::mutex mutex_;
  std::condition_variable job_posted_;
  const Job* job_ = nullptr;  // Null once no more workers may join.
  bool stopping_ = false;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<size_t> next_index_ = 0;
  std::atomic<int> busy_workers_ = 0;
  std::atomic<bool> out_of_memory_ = false;
  std::vector<Scratch> scratch_;
  std::vector<std::thread> workers_;
};

}  // namespace ingot
