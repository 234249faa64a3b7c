#pragma once

#include "core/stopwatch.h"
#include "server/metrics.h"

namespace ingot::server {

/// Lasts as long as a request does, its stream included. It then writes the request's line of log,
/// and adds it to the metrics.
class Visit {
 public:
  /// `metrics` outlives this.
  Visit(const Request& request, Metrics& metrics);
  ~Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  int status = 0;
  std::string error_code;    ///< An error's message may quote the request.
  int64_t input_tokens = 0;  ///< Of a request that has no answer to count them.
  std::shared_ptr<const Answer> answer;

 private:
  Outcome outcome() const;

  Metrics& metrics_;
  std::string method_;
  std::string path_;
  Stopwatch stopwatch_;
};

}  // namespace ingot::server
