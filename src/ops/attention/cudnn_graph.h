#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

// cuDNN's C++ front end takes a minute to compile. It stays behind this header, which includes
// nothing of Ingot's, so that it is seldom compiled again.

namespace ingot {

struct CudnnAttention {
  /// Both as `[batch, heads, time, head size]`.
  struct Layout {
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;

    auto operator<=>(const Layout&) const = default;
  };

  bool is_bf16 = false;
  bool causal = false;
  float scale = 1;
  /// The query, key, value, output and sums. For a backward pass, then the gradients of the output,
  /// query, key and value.
  std::vector<Layout> operands = {};

  auto operator<=>(const CudnnAttention&) const = default;
};

class CudnnGraph {
 public:
  virtual ~CudnnGraph() = default;

  virtual int64_t workspace_bytes() const = 0;
  virtual void run(std::span<void* const> operands, void* workspace, void* stream) const = 0;
};

/// A handle on the thread's current device. It must outlive its graphs.
class CudnnLibrary {
 public:
  static std::string file_name();

  /// Throws unless one of the files loads.
  explicit CudnnLibrary(const std::vector<std::string>& candidates);

  /// Null where cuDNN has no kernel.
  std::unique_ptr<CudnnGraph> build(const CudnnAttention& attention) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace ingot
