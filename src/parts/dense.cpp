#include "model/part.h"

namespace ingot {
namespace {

class Dense final : public LayerPart {
 public:
  Dense(const DenseSpec& spec, const PartContext& context)
      : spec_(spec),
        widening_(placed_together(add_widening(spec, context))),
        down_(add(context.to_stream(spec.prefix + "down", spec.inner_width, spec.has_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Tensor active = pass.activate(input, widening_, spec_);
    return {spec_.is_squared ? active * active : active, &down_};
  }

 private:
  std::vector<Linear> add_widening(const DenseSpec& spec, const PartContext& context) {
    const auto layer = [&](const char* name, int64_t count = 1) {
      return add(context.from_stream(spec.prefix + name, count * spec.inner_width, spec.has_bias));
    };
    if (spec.is_packed) return {layer("gate_up", 2)};
    if (!spec.is_gated) return {layer("up")};
    return {layer("gate"), layer("up")};
  }

  DenseSpec spec_;
  std::vector<Linear> widening_;  // The gate, if there is one, and the up projection.
  Linear down_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const DenseSpec& spec, const PartContext& context) {
  return std::make_shared<Dense>(spec, context);
}

}  // namespace ingot
