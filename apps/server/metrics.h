#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "server/answer.h"

namespace ingot::server {

/// What became of a request. It holds none of its text.
struct Outcome {
  std::string route;  ///< One of a few, whatever clients ask for.
  int status = 0;
  double seconds = 0;
  Usage usage;
  std::optional<double> first_token_seconds;
};

/// Totals since the server started. Threads may share it.
class Metrics {
 public:
  void add(const Outcome& outcome);

  /// In Prometheus's text format.
  Response report(const EngineStatus& status, const EngineOptions& options) const;

 private:
  struct Histogram {
    static constexpr std::array bounds = {0.005, 0.01, 0.025, 0.05, 0.1,  0.25,  0.5,  1.0,
                                          2.5,   5.0,  10.0,  30.0, 60.0, 120.0, 300.0};

    void add(double seconds);
    std::string text(std::string_view name, std::string_view help) const;

    std::array<int64_t, bounds.size()> within{};
    int64_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> requests_;  // By route and status.
  Usage usage_;
  Histogram first_token_;
  Histogram reply_;
};

}  // namespace ingot::server
