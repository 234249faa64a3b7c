#pragma once

#include <functional>
#include <string>

namespace ingot::testing {

/// The message of the Error that `work` throws, or a text that says it threw none.
std::string error_from(const std::function<void()>& work);

}  // namespace ingot::testing
