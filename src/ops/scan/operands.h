#pragma once

#include "ingot/autograd.h"
#include "kernels/scan.h"
#include "ops/scan/scan.h"
#include "ops/shared/launch.h"

namespace ingot {

inline kernels::DeltaHeads to_kernel(const RecurrentHeads& heads) {
  return {u32(heads.key_head_count), u32(heads.head_count), u32(heads.key_size),
          u32(heads.value_size), heads.corrects ? 1.0F : 0.0F};
}

/// The arguments of `delta_rule`, contiguous. A line is one head of one sequence.
struct ScanOperands {
  RecurrentHeads heads;
  View query;
  View key;
  View value;
  View gates;
  View examples;

  int64_t batch_count() const { return value.shape[0]; }
  int64_t time() const { return value.shape[1]; }
  int64_t line_count() const { return batch_count() * heads.head_count; }
};

/// CUDA's tensor cores take the tokens a chunk at a time, in bf16.
bool suits_chunks(const ScanOperands& operands);
void scan_in_chunks(const ScanOperands& operands, const View& output);
Gradients scan_back_in_chunks(const ScanOperands& operands, const View& upstream);

}  // namespace ingot
