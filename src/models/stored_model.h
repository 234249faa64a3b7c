#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/view.h"
#include "ingot/model.h"
#include "models/host_tensor.h"

namespace ingot {

/// One of the decoder's parameters, as a file holds it.
struct StoredParameter {
  StoredTensor tensor;
  Shape shape;  ///< The decoder's.
  bool transposed = false;
  int64_t paired_head_size = 0;  ///< Unless 0, each head's rows are `RowPairs::neighbours`.

  DType dtype() const { return *tensor.dtype(); }

  /// Ranges of rows that `read` takes: of a few megabytes, where the layout allows.
  std::vector<Range> pieces() const;
  /// Rows in the decoder's order, in the stored type or a floating-point one.
  HostTensor read(Range rows, DType dtype) const;
};

/// The mapped weights of a folder or a GGUF, looked up by the decoder's names for them.
class StoredModel {
 public:
  explicit StoredModel(const ModelSource& source);

  /// Where another program has trained what the config calls absent or shared, the weights win.
  const ModelConfig& config() const { return config_; }
  /// All that the files hold, by their own names.
  const StoredTensors& tensors() const { return tensors_; }
  /// Those that should be parameters and have not been taken.
  const StoredTensors& untaken() const { return untaken_; }

  /// Throws if the parameter is missing, or has another shape or a type that is not a weight's.
  StoredParameter take(const std::string& parameter, const Shape& shape);
  void require_all_taken() const;

  /// Frees the memory of what has been read, which can still be read again.
  void release() const;

 private:
  void open_folder(const ModelSource& source);
  void open_gguf(const Path& path);
  void reconcile_biases();
  void reconcile_output();
  std::string key_of(std::string_view stored_name) const;
  std::string key_of_parameter(std::string_view parameter) const;
  const char* config_name() const { return is_gguf_ ? "the metadata" : "config.json"; }

  std::string name_;
  bool is_gguf_;
  ModelConfig config_;
  std::vector<MappedFile> files_;
  StoredTensors tensors_;
  StoredTensors untaken_;
};

}  // namespace ingot
