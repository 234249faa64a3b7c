#pragma once

#include "server/body.h"
#include "server/service.h"

namespace ingot::server {

/// Gathers a request's pictures and sounds. They come as data: no URL is fetched, and no path
/// opened.
class Media {
 public:
  /// `service` outlives this.
  explicit Media(const Service& service) : service_(service) {}

  /// Takes a part in any protocol's form, and returns what a template is to get for it. Null for a
  /// part of another kind.
  Json take(const JsonValue& part);

  std::vector<Percept> percepts;

 private:
  const Service& service_;
  int64_t row_count_ = 0;
};

}  // namespace ingot::server
