#include "ingot/attention.h"
#include "model/part.h"

namespace ingot {
namespace {

/// The rows of a pass are as many for each of the memory's sequences, and in their order.
class CrossAttention final : public LayerPart {
 public:
  CrossAttention(const CrossAttentionSpec& spec, const PartContext& context)
      : head_count_(spec.head_count),
        site_(context.site),
        query_(add(context.from_stream("cross_query", context.width, true))),
        key_(add(context.from_stream("cross_key", context.width, true))),
        value_(add(context.from_stream("cross_value", context.width, true))),
        output_(add(context.to_stream("cross_output", context.width, true))) {}

  LayerOutput operator()(const LayerInput& input, Pass& pass) const override {
    const Tensor& memory = pass.handover.memory;
    const auto heads_of = [&](const Tensor& rows) {
      return reshape(rows, {memory.size(0), -1, head_count_, memory.size(2) / head_count_});
    };
    auto& [keys, values] = pass.handover.heads[site_.number];
    if (!keys.defined()) {
      keys = heads_of(key_(memory));
      values = heads_of(value_(memory));
    }
    const Tensor queries = heads_of(cast(pass.project(input, query_), keys.dtype()));
    return {cast(reshape(attention(queries, keys, values), input.x.shape()), input.x.dtype()),
            &output_};
  }

 private:
  int64_t head_count_;
  Site site_;
  Linear query_;
  Linear key_;
  Linear value_;
  Linear output_;
};

}  // namespace

std::shared_ptr<const LayerPart> make_part(const CrossAttentionSpec& spec,
                                           const PartContext& context) {
  return std::make_shared<CrossAttention>(spec, context);
}

}  // namespace ingot
