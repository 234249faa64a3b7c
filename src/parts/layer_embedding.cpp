#include "model/part.h"

namespace ingot {
namespace {

class LayerEmbedding final : public LayerPart {
 public:
  LayerEmbedding(const LayerEmbeddingSpec& spec, const PartContext& context)
      : spec_(spec),
        first_column_(context.site.layer * spec.width),
        gate_(add(context.from_stream("embedding_gate", spec.width))),
        output_(add(context.to_stream("embedding_output", spec.width))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Tensor own =
        slice(pass.handover.layer_embeddings, 2, first_column_, first_column_ + spec_.width);
    return {activate(spec_.activation, pass.project(input, gate_)) * own, &output_};
  }

 private:
  LayerEmbeddingSpec spec_;
  int64_t first_column_;
  Linear gate_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const LayerEmbeddingSpec& spec,
                                           const PartContext& context) {
  return std::make_shared<LayerEmbedding>(spec, context);
}

}  // namespace ingot
