// The program's one entrance: the worker makes a session, and has it perform one call at a time.

#include <emscripten/bind.h>

#include <map>
#include <optional>

#include "core/error.h"
#include "runtime/methods.h"

namespace ingot::web {
namespace {

class Session {
 public:
  Value perform(const Call& call) {
    const std::string& method = call.method();
    if (method == "open") return open(call);
    if (method == "load") return keep(load(device_.value(), call));
    if (method == "train") return keep(train(device_.value(), call));
    if (method == "release") return Value(models_.erase(model_number(call)) > 0);

    const auto found = models_.find(model_number(call));
    if (found == models_.end()) fail("{}: the model has been released", method);
    if (method == "generate") return generate(found->second, call);
    if (method == "embed") return embed(found->second, call);
    if (method == "surprise") return surprise(found->second, call);
    if (method == "attention") return attention(found->second, call);
    if (method == "layerStates") return layer_states(found->second, call);
    if (method == "save") return save(found->second, call);
    fail("there is no method {}", method);
  }

 private:
  static int64_t model_number(const Call& call) { return call["model"].integer(1, INT32_MAX); }

  Value open(const Call& call) {
    device_ = Device::open("webgpu", {.default_limits = call["defaultLimits"].boolean_or(false)});
    const DeviceInfo& info = device_->info();
    return object({{"name", info.hardware},
                   {"isSoftware", info.is_software},
                   {"hasF16", info.stores_f16},
                   {"hasSubgroups", info.subgroup_size != 1},
                   {"maxBufferBytes", info.max_buffer_bytes}});
  }

  Value keep(Subject subject) {
    const Model& model = models_.emplace(++last_number_, std::move(subject)).first->second.model;
    const ModelConfig& config = model.config();
    return object({{"number", last_number_},
                   {"info", object({{"parameters", model.parameter_count()},
                                    {"layers", config.layer_count},
                                    {"heads", config.head_count},
                                    {"width", config.width},
                                    {"context", config.context},
                                    {"vocabulary", config.vocabulary_size}})}});
  }

  std::optional<Device> device_;
  std::map<int64_t, Subject> models_;
  int64_t last_number_ = 0;
};

Value perform(Session& session, const Value& host) {
  try {
    return object({{"result", session.perform(Call(host))}});
  } catch (const std::bad_alloc&) {
    return object({{"error", "this needs more than the 4 GiB that a tab can address"}});
  } catch (const std::exception& error) {
    return object({{"error", std::string(error.what())}});
  }
}

}  // namespace

EMSCRIPTEN_BINDINGS(ingot) {
  emscripten::class_<Session>("Session").constructor();
  emscripten::function("perform", &perform, emscripten::async());
}

}  // namespace ingot::web
