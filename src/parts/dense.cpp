#include "model/part.h"

namespace ingot {
namespace {

class Dense final : public LayerPart {
 public:
  Dense(const DenseSpec& spec, const PartContext& context)
      : spec_(spec),
        widening_(placed_together(add_widening(spec, context))),
        down_(add(context.to_stream(spec.prefix + "down",
                                    context.share_of_columns(spec.inner_width), spec.has_bias))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    return pass.feed_forward(input, widening_, down_, spec_);
  }

  bool is_split() const override { return true; }

 private:
  std::vector<Linear> add_widening(const DenseSpec& spec, const PartContext& context) {
    const auto layer = [&](const char* name, std::initializer_list<Portion> outputs) {
      return add(context.from_stream(spec.prefix + name, outputs, spec.has_bias));
    };
    const Portion inner = context.share_of_columns(spec.inner_width);
    if (spec.is_packed) return {layer("gate_up", {inner, inner})};
    if (!spec.is_gated) return {layer("up", {inner})};
    return {layer("gate", {inner}), layer("up", {inner})};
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
