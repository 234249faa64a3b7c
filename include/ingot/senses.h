#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "ingot/media.h"
#include "ingot/model_config.h"
#include "ingot/model_source.h"
#include "ingot/percept.h"
#include "ingot/tokenizer.h"

namespace ingot {

struct SenseOptions {
  DType dtype = DType::f32;
  /// For a GGUF: the file with its towers. By default the one that lies beside it.
  std::filesystem::path mmproj = {};
  /// Unless 0, larger pictures shrink to so many rows, in a family that takes any size.
  int64_t max_picture_rows = 0;
};

/// The towers through which a model takes pictures and sounds. Their weights are never trained.
/// Threads may share a copy, as only a percept's `rows` uses the device.
class Senses {
 public:
  /// Nothing for a model that has only text. `device` is the model's.
  static std::optional<Senses> find(const ModelSource& source, const Tokenizer& tokenizer,
                                    const Device& device, const SenseOptions& options = {});
  /// Throws where `find` gives nothing.
  static Senses load(const ModelSource& source, const Tokenizer& tokenizer, const Device& device,
                     const SenseOptions& options = {});

  /// Of one sound.
  static constexpr int64_t max_seconds = 30;

  Percept see(const Image& image) const;
  /// Throws for a model that has no tower for sounds.
  Percept hear(const Sound& sound) const;

 private:
  struct State;
  explicit Senses(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace ingot
