#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "formats/json.h"
#include "ingot/model_source.h"
#include "runtime/javascript.h"

namespace ingot::web {

/// One request of the page, as module/worker.js hands it over.
class Call {
 public:
  explicit Call(Value host);

  const std::string& method() const { return method_; }

  JsonValue operator[](std::string_view option) const { return options_[option]; }
  /// Each leaves `value` as it is if the option is absent, and throws if it is out of range.
  void read(std::string_view option, int64_t& value, int64_t least) const;
  void read(std::string_view option, uint64_t& value) const;
  void read(std::string_view option, float& value,
            float most = std::numeric_limits<float>::max()) const;

  /// The model that the option `source` names. A file is fetched when it is asked for.
  ModelSource source() const;

  void emit(const Value& event) const { host_.call<void>("emit", event); }

  /// This can change only while the program waits for the device or a file.
  bool is_cancelled() const { return host_["signal"]["aborted"].isTrue(); }
  void throw_if_cancelled() const;

 private:
  Value host_;
  std::string method_;
  JsonValue options_;
};

}  // namespace ingot::web
