#include "core/tape.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/error.h"

namespace ingot {
namespace {

thread_local bool is_recording = true;

/// The ops behind `root`, each after all the ops that it depends on.
std::vector<std::shared_ptr<TapeNode>> sort_ops(const std::shared_ptr<TapeNode>& root) {
  struct Visit {
    std::shared_ptr<TapeNode> node;
    size_t next_input = 0;
  };
  std::vector<std::shared_ptr<TapeNode>> order;
  std::unordered_set<const TapeNode*> seen{root.get()};
  std::vector<Visit> path{{root}};
  while (!path.empty()) {
    auto& [node, next_input] = path.back();
    if (next_input < node->inputs.size()) {
      const std::shared_ptr<TapeNode> input = node->inputs[next_input++];
      if (input && seen.insert(input.get()).second) path.push_back({input});
      continue;
    }
    if (!node->is_parameter) {
      if (!node->function) fail("backward: an earlier backward has freed this part of the tape");
      order.push_back(std::move(node));
    }
    path.pop_back();
  }
  return order;
}

}  // namespace

NoGrad::NoGrad() : was_recording_(std::exchange(is_recording, false)) {}

NoGrad::~NoGrad() { is_recording = was_recording_; }

void with_recording(const std::function<void()>& work) {
  const NoGrad restores_it;
  is_recording = true;
  work();
}

bool needs_gradient(const Tensor& input) {
  return is_recording && input.defined() && input.requires_grad();
}

Tensor take_gradient(const Tensor& input) {
  return input.requires_grad() ? std::exchange(input.tape_node()->gradient, {}) : Tensor();
}

void record(const Tensor& output, const std::vector<Tensor>& inputs, GradientFunction gradient) {
  if (std::ranges::none_of(inputs, needs_gradient)) return;
  auto node = std::make_shared<TapeNode>(TapeNode{.function = std::move(gradient)});
  for (const Tensor& input : inputs) {
    node->inputs.push_back(input.defined() ? input.tape_node() : nullptr);
  }
  output.tape_node() = std::move(node);
}

void propagate(const Tensor& root, const Tensor& seed,
               Tensor (*add)(const Tensor&, const Tensor&)) {
  const NoGrad no_grad;
  const auto deliver = [add](TapeNode& node, const Tensor& gradient) {
    node.gradient = node.gradient.defined() ? add(node.gradient, gradient) : gradient;
  };

  std::vector<std::shared_ptr<TapeNode>> ops = sort_ops(root.tape_node());
  deliver(*root.tape_node(), seed);
  for (; !ops.empty(); ops.pop_back()) {
    // Taking the node apart frees the activations that it saved, for the ops that follow.
    const TapeNode op = std::exchange(*ops.back(), {});
    if (!op.gradient.defined()) continue;
    const Gradients gradients = op.function(op.gradient);
    if (gradients.size() != op.inputs.size()) {
      fail("backward: an op with {} inputs gave {} gradients", op.inputs.size(), gradients.size());
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (op.inputs[i] && gradients[i].defined()) deliver(*op.inputs[i], gradients[i]);
    }
  }
}

}  // namespace ingot
