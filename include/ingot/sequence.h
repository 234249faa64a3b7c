#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ingot/model.h"

namespace ingot {

enum class CacheType : uint8_t {
  automatic,  ///< f32 for a model that computes in f32, else f16.
  f16,
  q8,   ///< A byte for each value, and a scale for each head.
  fp8,  ///< The same, with E4M3 floats for the bytes.
};

/// One sequence of tokens that a model reads piece by piece, for callers who want its logits.
class Sequence {
 public:
  /// `capacity` is the most tokens it will hold, at most the model's context.
  Sequence(const Model& model, int64_t capacity, CacheType cache = CacheType::automatic);
  ~Sequence();
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  /// Reads `ids` after those it holds, and returns the logits of the token that follows them.
  std::vector<float> append(std::span<const int32_t> ids);

  void clear();
  int64_t size() const { return size_; }
  int64_t capacity() const { return capacity_; }

 private:
  struct State;

  std::unique_ptr<State> state_;
  int64_t capacity_;
  int64_t size_ = 0;
};

}  // namespace ingot
