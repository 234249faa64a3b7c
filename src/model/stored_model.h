#pragma once

#include <string>
#include <vector>

#include "ingot/model.h"
#include "model/family.h"
#include "model/quantized_folder.h"
#include "model/stored_parameter.h"

namespace ingot {

/// The mapped weights of a folder or a GGUF, looked up by the decoder's names for them.
class StoredModel {
 public:
  explicit StoredModel(const ModelSource& source, bool with_multi_token_head = false);

  /// Where another program has trained what the config calls absent or shared, the weights win.
  const ModelConfig& config() const { return config_; }
  /// All that the files hold, by their own names.
  const StoredTensors& tensors() const { return tensors_; }
  /// Whether they hold towers or heads that are not loaded.
  bool has_unused() const { return has_unused_; }

  /// Whether its quantized matrices are fp8 in the files.
  bool has_fp8() const { return joined_.has_fp8; }

  /// The config's, and those of files that look unfinished.
  std::vector<std::string> warnings() const;

  /// Throws if the parameter is missing, or has another shape or a type that is not a weight's.
  StoredParameter take(const std::string& parameter, const Shape& shape);
  void require_all_taken() const;
  /// Those that are still to be taken.
  const StoredTensors& untaken() const { return untaken_; }

  /// Frees the memory of what has been read, which can still be read again.
  void release() const;

 private:
  void open_folder(const ModelSource& source);
  void open_gguf(const Gguf& file);
  void reconcile_biases();
  void reconcile_output();
  void settle_multi_token_head(bool is_wanted);
  void split_joined_experts();
  StoredTensor take_tensor(const std::string& name, const Shape& shape);
  /// True of what is all zeros before training.
  bool may_be_zeros(std::string_view stored_name) const;
  std::string key_of(std::string_view stored_name) const;
  std::string key_of_parameter(std::string_view parameter) const;
  const char* config_name() const {
    return format_ == FileFormat::gguf ? "the metadata" : "config.json";
  }

  std::string name_;
  FileFormat format_;
  ModelConfig config_;
  const Family* family_ = nullptr;
  std::vector<MappedFile> files_;
  StoredTensors tensors_;
  StoredTensors untaken_;  // Those that should be parameters, by their bare names.
  StoredTensors shared_;   // Those that are taken, and hold several parameters.
  JoinedMatrices joined_;
  int64_t block_count_ = 0;  // Of a GGUF.
  bool has_unused_ = false;
};

}  // namespace ingot
