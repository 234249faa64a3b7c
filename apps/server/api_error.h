#pragma once

#include <string>
#include <utility>

#include "ingot/error.h"

namespace ingot::server {

/// An error with a status of its own. Any other Error is the request's fault, and gets 400.
class ApiError : public Error {
 public:
  ApiError(int http_status, std::string error_code, const std::string& message)
      : Error(message), status(http_status), code(std::move(error_code)) {}

  int status;
  std::string code;
};

}  // namespace ingot::server
