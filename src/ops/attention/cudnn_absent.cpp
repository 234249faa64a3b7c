// Stands in for cuDNN in a build without its headers.

#include "core/error.h"
#include "ops/attention/cudnn.h"

namespace ingot {

bool has_cudnn(const Device& /*device*/) { return false; }

bool forward_with_cudnn(const Flash& /*flash*/) { return false; }

void backward_with_cudnn(const Flash& /*flash*/, const View& /*upstream*/,
                         const View& /*query_gradient*/, const View& /*key_gradient*/,
                         const View& /*value_gradient*/) {
  fail("this build has no cuDNN");
}

}  // namespace ingot
