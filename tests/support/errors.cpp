#include "support/errors.h"

#include "ingot/error.h"

namespace ingot::testing {

std::string error_from(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace ingot::testing
