#include "ops/shared/several_outputs.h"

#include <map>
#include <utility>

#include "core/view.h"
#include "ingot/ops.h"

namespace ingot {

// All outputs follow from one joint on the tape. They leave their gradients aside, and the first to
// do so also hands its own on, only to wake the joint.
void record_all(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                std::function<Gradients(const std::vector<Tensor>&)> gradient) {
  std::vector<View> outlines;
  outlines.reserve(outputs.size());
  for (const Tensor& it : outputs)
    outlines.push_back(View::outline(it.device(), it.shape(), it.dtype()));
  const auto arrived = std::make_shared<std::map<size_t, Tensor>>();
  const Tensor joint{View{}};
  record(joint, inputs, [outlines, arrived, gradient = std::move(gradient)](const Tensor&) {
    std::map<size_t, Tensor> known = std::exchange(*arrived, {});
    std::vector<Tensor> all;
    for (const View& it : outlines) {
      const Tensor& own = known[all.size()];
      all.push_back(own.defined() ? own : broadcast_to(zeros(it.device, {}, it.dtype), it.shape));
    }
    return gradient(all);
  });
  for (size_t i = 0; i < outputs.size(); ++i) {
    record(outputs[i], {joint}, [arrived, i](const Tensor& dy) {
      (*arrived)[i] = dy;
      return Gradients{arrived->size() == 1 ? dy : Tensor()};
    });
  }
}

}  // namespace ingot
