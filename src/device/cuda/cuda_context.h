#pragma once

#include <optional>
#include <unordered_set>

#include "device/cuda/cuda_driver.h"

namespace ingot::cuda {

/// One GPU's primary context, with the streams that Ingot's work goes on. It outlives all that it
/// makes.
class Context {
 public:
  explicit Context(int index);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() = default;

  void make_current() const;
  /// Makes it current, and returns the stream of the kernels.
  CUstream use_stream() const;
  std::optional<void*> swap_stream(std::optional<void*> stream);

  Owned<CUstream> make_stream() const;
  Owned<CUevent> make_event(unsigned flags) const;
  void mark(CUevent event, CUstream stream, unsigned flags = 0) const;
  /// Holds back the stream's later work.
  void wait_for(CUevent event, CUstream stream) const;
  /// Holds back this thread.
  void synchronize(CUevent event) const;
  /// For all the kernels, where a failure cannot be reported.
  void try_synchronize() const noexcept;

  Owned<CUgraphExec> capture(const std::function<void()>& work);

  /// Within a capture, the copy goes on a stream beside the kernels, and `end` marks its end.
  void start_copy(CUevent end, const std::function<CUresult(CUstream)>& start);
  /// Later kernels wait for that copy.
  void finish_copy(CUevent end);

  template <typename Handle, typename Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [this, destroy](Handle owned) {
              driver.cuCtxSetCurrent(context_.get());
              destroy(owned);
            }};
  }

  Driver driver;
  DeviceInfo info;

 private:
  Owned<CUcontext> context_;
  Owned<CUstream> stream_;
  std::optional<void*> borrowed_stream_;
  bool is_capturing_ = false;
  Owned<CUstream> copy_stream_;
  std::unordered_set<CUevent> open_copies_;  // The ends that the capture has to wait for.
};

}  // namespace ingot::cuda
