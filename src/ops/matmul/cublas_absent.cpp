// Stands in for cuBLASLt in a build without nvcc.

#include "core/error.h"
#include "ops/matmul/cublas.h"

namespace ingot {

bool has_cublas(const Device& /*device*/) { return false; }

Launch plan_cublas(const Multiplication& /*work*/) { fail("this build has no cuBLASLt"); }

}  // namespace ingot
