#pragma once

#include <fmt/format.h>

#include "core/error.h"
#include "ingot/training_step.h"

namespace ingot {

/// Calls `make`. If it runs out of memory, the error also says how to take the same step in less.
template <typename Make>
auto with_memory_hint(const StepOptions& options, const Make& make) {
  try {
    return make();
  } catch (const OutOfMemory& error) {
    if (options.batch == 1)
      throw OutOfMemory(
          fmt::format("{} Try a smaller --context or a smaller model.", error.what()));
    int64_t parts = 2;
    while (options.batch % parts != 0) ++parts;
    throw OutOfMemory(fmt::format("{} Try --batch {} --accumulate {}.", error.what(),
                                  options.batch / parts, options.accumulate * parts));
  }
}

}  // namespace ingot
