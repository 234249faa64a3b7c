// Stands in for NCCL in a build without nvcc.

#include "core/error.h"
#include "ops/collective/reducer.h"

namespace ingot {

std::unique_ptr<Reducer> make_nccl_reducer(Backend& /*backend*/, ProcessGroup& /*group*/) {
  fail("this build has no NCCL; build again with nvcc on PATH");
}

}  // namespace ingot
