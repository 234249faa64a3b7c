#pragma once

#include <memory>

#include "generate/ledger.h"
#include "generate/runner.h"
#include "ingot/engine.h"

namespace ingot {

/// Keeps prefixes beyond the device's memory and the process. Its destructor writes what is left.
class PrefixStore {
 public:
  /// In the options' folder. The runner and the ledger outlive it. A browser has none.
  static std::unique_ptr<PrefixStore> open(const EngineOptions& options, const Runner& runner,
                                           Ledger& ledger);

  virtual ~PrefixStore() = default;

  /// Takes a sequence that has just started as far into `tokens` as is stored. False if something
  /// could not be read, which is then not tried again: the sequence has to stop, and start anew.
  virtual bool restore(Holding& holding, Ledger::Tokens tokens) = 0;

  /// Notes as much of `tokens` as the ledger remembers. It holds no page for that, so what the
  /// ledger forgets before its turn is not written.
  virtual void keep(Ledger::Tokens tokens, int32_t adapter) = 0;
  /// Between passes: starts to write a little of that, unless the disk is busy. Returns whether any
  /// is left. If the engine `is_idle`, it may wait a moment.
  virtual bool write_some(bool is_idle) = 0;
};

}  // namespace ingot
