#pragma once

#include <sys/resource.h>

#include <csignal>
#include <cstddef>

namespace ingot::testing {

/// While one exists, writing past `size_bytes` of any file fails, as it would on a full disk.
class FullDisk {
 public:
  explicit FullDisk(size_t size_bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &limit_);
    const rlimit lowered{size_bytes, limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lowered);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &limit_);
    std::signal(SIGXFSZ, handler_);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;

 private:
  void (*handler_)(int);
  rlimit limit_ = {};
};

}  // namespace ingot::testing
