#include <deque>
#include <future>

#include "core/backend.h"
#include "core/dtype.h"
#include "ops/collective/reducer.h"

namespace ingot {
namespace {

/// MPI advances a sum only while it is being called, so the sums have a thread of their own.
class HostReducer final : public Reducer {
 public:
  HostReducer(Backend& backend, std::shared_ptr<ProcessGroup> group)
      : backend_(backend), group_(std::move(group)) {}

  void start(const Bucket& bucket) override {
    if (started_count_ == copies_.size()) copies_.emplace_back(bucket);
    Copy& copy = copies_[started_count_++];
    copy.for_each_tensor([&](const Binding& tensor, std::span<std::byte> bytes) {
      backend_.read(tensor.buffer(), tensor.offset_bytes, bytes);
    });
    latest_ =
        std::async(std::launch::async, [this, &copy, previous = std::move(latest_)]() mutable {
          if (previous.valid()) previous.get();
          group_->sum(copy.values);
        });
  }

  void finish() override {
    started_count_ = 0;
    latest_.get();
    for (Copy& copy : copies_) {
      copy.for_each_tensor([&](const Binding& tensor, std::span<std::byte> bytes) {
        backend_.write(tensor.buffer(), tensor.offset_bytes, bytes);
      });
    }
  }

  void start_transfers(const std::vector<Transfer>& transfers) override {
    for (const Transfer& it : transfers) {
      std::vector<std::byte>& bytes = travelling_.emplace_back(it, it.tensor.size_bytes).second;
      if (it.is_sum || is_own(it)) backend_.read(it.tensor.buffer(), it.tensor.offset_bytes, bytes);
    }
    latest_ = std::async(std::launch::async, [this] {
      for (auto& [it, bytes] : travelling_) {
        if (it.is_sum) {
          as_floats(it.tensor.dtype, bytes, [&] { group_->sum_for(it.owner, floats_); });
        } else {
          group_->broadcast_from(it.owner, bytes);
        }
      }
    });
  }

  void finish_transfers() override {
    latest_.get();
    for (const auto& [it, bytes] : travelling_) {
      if (it.is_sum == is_own(it))
        backend_.write(it.tensor.buffer(), it.tensor.offset_bytes, bytes);
    }
    travelling_.clear();
  }

  void sum(const Binding& tensor) override {
    change(tensor, [&](std::span<std::byte> bytes) {
      as_floats(tensor.dtype, bytes, [&] { group_->sum(floats_); });
    });
  }

  void broadcast(const Binding& tensor) override {
    change(tensor, [&](std::span<std::byte> bytes) { group_->broadcast(bytes); });
  }

  bool is_recordable() const override { return false; }

 private:
  /// A bucket's tensors side by side. Every replay has the same buckets, so each is made once.
  struct Copy {
    explicit Copy(Bucket tensors) : bucket(std::move(tensors)) {
      size_t size_bytes = 0;
      for (const Binding& tensor : bucket) size_bytes += tensor.size_bytes;
      values.resize(size_bytes / sizeof(float));
    }

    template <typename Visit>
    void for_each_tensor(const Visit& visit) {
      std::span<std::byte> rest = std::as_writable_bytes(std::span(values));
      for (const Binding& tensor : bucket) {
        visit(tensor, rest.first(tensor.size_bytes));
        rest = rest.subspan(tensor.size_bytes);
      }
    }

    Bucket bucket;
    std::vector<float> values;
  };

  bool is_own(const Transfer& transfer) const { return transfer.owner == group_->place().rank; }

  /// `work` finds the values in `floats_`.
  void as_floats(DType dtype, std::span<std::byte> bytes, const std::function<void()>& work) {
    floats_.resize(bytes.size() / size_of(dtype));
    widen(dtype, bytes.data(), floats_.data(), floats_.size());
    work();
    narrow(dtype, floats_.data(), bytes.data(), floats_.size());
  }

  void change(const Binding& tensor, const std::function<void(std::span<std::byte>)>& on_host) {
    bytes_.resize(tensor.size_bytes);
    backend_.read(tensor.buffer(), tensor.offset_bytes, bytes_);
    on_host(bytes_);
    backend_.write(tensor.buffer(), tensor.offset_bytes, bytes_);
  }

  Backend& backend_;
  std::shared_ptr<ProcessGroup> group_;
  std::vector<std::byte> bytes_;
  std::vector<float> floats_;
  std::deque<Copy> copies_;
  std::vector<std::pair<Transfer, std::vector<std::byte>>> travelling_;
  size_t started_count_ = 0;
  std::future<void> latest_;  // Last, so that the thread ends before what it uses.
};

}  // namespace

std::unique_ptr<Reducer> make_host_reducer(Backend& backend, std::shared_ptr<ProcessGroup> group) {
  return std::make_unique<HostReducer>(backend, std::move(group));
}

std::unique_ptr<Reducer> make_reducer(Runtime& runtime, std::shared_ptr<ProcessGroup> group) {
  if (runtime.info().cuda_capability > 0) return make_nccl_reducer(runtime.backend(), *group);
  return make_host_reducer(runtime.backend(), std::move(group));
}

}  // namespace ingot
