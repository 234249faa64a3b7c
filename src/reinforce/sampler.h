#pragma once

#include "ingot/engine.h"

namespace ingot {

/// An engine on the very weights that are being trained.
class Sampler {
 public:
  Sampler(const Model& trained, const Tokenizer& tokenizer, const EngineOptions& options);

  /// After an update.
  void refresh();
  void submit(const std::vector<int32_t>& prompt, GenerateOptions options,
              std::function<void(Generation)> on_done);
  void finish();

 private:
  Model trained_;
  Model sampled_;
  Engine engine_;
};

}  // namespace ingot
