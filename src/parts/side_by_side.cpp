#include "model/part.h"

namespace ingot {
namespace {

class SideBySide final : public LayerPart {
 public:
  SideBySide(const SideBySideSpec& spec, const PartContext& context)
      : before_dense_(add(StreamNorm(spec.before_dense, context.source, context.width))),
        dense_(add_part(summed(make_part(spec.dense, context), context))),
        after_dense_(add(StreamNorm(spec.after_dense, context.source, context.width))),
        experts_(add_part(summed(make_part(spec.experts, context), context))),
        after_experts_(add(StreamNorm(spec.after_experts, context.source, context.width))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Tensor dense = pass.finish((*dense_)(pass.enter(before_dense_, {input.x}).second, pass));
    const Tensor routed = pass.finish((*experts_)(input, pass));
    return {after_dense_(dense).normalised + after_experts_(routed).normalised};
  }

 private:
  std::shared_ptr<const LayerPart> add_part(std::shared_ptr<const LayerPart> part) {
    for (const NamedTensor& parameter : part->named_parameters()) add(parameter);
    return part;
  }

  StreamNorm before_dense_;
  std::shared_ptr<const LayerPart> dense_;
  StreamNorm after_dense_;
  std::shared_ptr<const LayerPart> experts_;
  StreamNorm after_experts_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const SideBySideSpec& spec, const PartContext& context) {
  return std::make_shared<SideBySide>(spec, context);
}

}  // namespace ingot
