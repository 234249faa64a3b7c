#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ingot/generate.h"
#include "ingot/sequence.h"

namespace ingot {

class Scheduler;

struct EngineOptions {
  int64_t sequences = 1;  ///< Replies that are written at once. Others wait their turn.
  /// The most tokens that a reply's prompt and text take up. 0 means the model's, up to 8,192.
  int64_t context = 0;
  /// Room in the KV cache, which all share. 0 means a context for each, up to 32,768 in all.
  int64_t cache_tokens = 0;
  CacheType cache = CacheType::automatic;
  /// Guesses up to this many tokens and checks them in one step. The replies stay the same. They
  /// come from the `draft`, for which 0 means 4; else from the model's multi-token head, which
  /// makes one; else from repeats in the context. A draft or a head rests while it does not pay.
  int64_t speculate = 0;
  /// The most tokens that one step reads, of prompts and replies together, though every running
  /// reply moves on. 0 means 512, or 2,048 on a large GPU, or 8,192 on CUDA with 40 GiB; but
  /// 512 for a model on several devices, or 2,048 if that is a mixture and the first has 6 GiB.
  int64_t step_tokens = 0;
  /// A smaller model with the same tokens, on the same device.
  std::optional<Model> draft = {};
  /// Above 0, the defaults of `context` and `cache_tokens` are as large as this share of the
  /// device's free memory allows, where it says how much that is. The CPU takes half as much.
  double memory_share = 0;
  /// Unless 0, the most that the weights, the cache and the steps may take on each GPU, or on the
  /// CPU if it has the whole model. Defaults shrink to that, and a whole model's step reads 512
  /// tokens.
  size_t memory_bytes = 0;
  /// Unless empty, prefixes are also kept in this folder, for later engines and other processes
  /// too. It gets their tokens as well as their state. The least recently used go, to keep the
  /// limit.
  std::filesystem::path prefix_cache = {};
  uint64_t prefix_cache_bytes = uint64_t{32} << 30;
  /// The steps that a GPU is given before the host waits for their tokens. 0 means 1, or in a
  /// browser that is slow to report finished work, as many as fill that time.
  int64_t steps_per_wait = 0;
};

struct EngineStatus {
  int64_t waiting = 0;
  int64_t running = 0;
  int64_t free_cache_tokens = 0;  ///< With those that only remember an earlier prefix.
  int64_t steps = 0;              ///< Since the start, as are the guesses.
  int64_t guesses = 0;
  int64_t right_guesses = 0;
};

/// Writes replies, many at a time, over a paged KV cache in which they share their prefixes, also
/// with replies that have ended. One thread uses it at a time, and callbacks run within `step`.
class Engine {
 public:
  /// Without a tokenizer, replies have ids and no text.
  Engine(const Model& model, std::optional<Tokenizer> tokenizer, const EngineOptions& options = {});
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Compiles and captures ahead of time what the first replies would otherwise wait for.
  void warm_up();

  /// Throws if `submit` would. Any thread may call this.
  void check(const std::vector<int32_t>& prompt, const GenerateOptions& options) const;

  void submit(std::vector<int32_t> prompt, GenerateOptions options,
              std::function<void(Generation)> on_done);

  /// Takes each running reply a token further. Returns whether any is unfinished, or a prefix is
  /// still to be written. After it has thrown, the engine can only be destroyed.
  bool step();

  /// Submits, and steps until all is done. A failure is thrown.
  Generation generate(std::vector<int32_t> prompt, GenerateOptions options);

  /// For when the model's weights have changed. No reply may be unfinished.
  void forget_prefixes();

  /// With its defaults filled in.
  const EngineOptions& options() const;
  EngineStatus status() const;

 private:
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace ingot
