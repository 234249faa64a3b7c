#pragma once

#include "device/cpu/thread_pool.h"
#include "ingot/engine.h"

namespace ingot {

/// Of all that the state after some tokens depends on, but a reply's own adapter: the model's
/// settings, every byte of its weights, and the types that it computes and caches in.
uint64_t fingerprint_of(const Model& model, const EngineOptions& options, ThreadPool& threads);

}  // namespace ingot
