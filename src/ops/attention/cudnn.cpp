#include "ops/attention/cudnn.h"

#include <map>

#include "core/error.h"
#include "core/runtime.h"
#include "device/cuda/cuda_backend.h"
#include "device/cuda/cuda_libraries.h"
#include "ops/attention/cudnn_graph.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

class Cudnn {
 public:
  static constexpr const char* if_missing = "without cuDNN, attention trains more slowly";

  explicit Cudnn(Backend& backend) : backend_(backend) {
    cuda::use_stream(backend);
    library_ = std::make_unique<CudnnLibrary>(cuda::library_candidates(CudnnLibrary::file_name()));
  }
  ~Cudnn() { backend_.try_synchronize(); }

  /// Null where cuDNN has no kernel. `operands` are in the order of `CudnnAttention`'s.
  const CudnnGraph* graph_for(const Flash& flash, const std::vector<View>& operands) {
    CudnnAttention attention{
        .is_bf16 = flash.query.dtype == DType::bf16, .causal = flash.causal, .scale = flash.scale};
    for (const View& operand : operands) {
      const View by_head = operand.transpose(1, 2);
      attention.operands.push_back({by_head.shape, by_head.strides});
    }
    auto found = graphs_.find(attention);
    if (found == graphs_.end()) {
      cuda::use_stream(backend_);
      found = graphs_.emplace(attention, library_->build(attention)).first;
    }
    return found->second.get();
  }

 private:
  Backend& backend_;
  std::unique_ptr<CudnnLibrary> library_;
  std::map<CudnnAttention, std::unique_ptr<CudnnGraph>> graphs_;
};

/// The operands from `first_output` on are written.
bool try_launch(std::string_view name, const Flash& flash, const std::vector<View>& operands,
                size_t first_output) {
  const Device& device = flash.query.device;
  const auto& cudnn = device.runtime().attachment<cuda::IfInstalled<Cudnn>>().library;
  const CudnnGraph* graph = cudnn ? cudnn->graph_for(flash, operands) : nullptr;
  if (graph == nullptr) return false;

  const View workspace = View::allocate(device, {graph->workspace_bytes()}, DType::u8);
  Launch launch{.name = name, .group_count = 1};
  for (size_t i = 0; i < operands.size(); ++i) {
    launch.arguments.push_back(i < first_output ? to_argument(kernels::Input(operands[i]))
                                                : to_argument(kernels::Output(operands[i])));
  }
  launch.arguments.push_back(to_argument(kernels::Output(workspace)));
  launch.call = [graph, arguments = launch.arguments](Backend& backend) {
    std::vector<void*> addresses;
    addresses.reserve(arguments.size());
    for (const Argument& each : arguments) addresses.push_back(cuda::device_address(each.binding));
    graph->run(std::span(addresses).first(addresses.size() - 1), addresses.back(),
               cuda::use_stream(backend));
  };
  device.runtime().submit(std::move(launch));
  return true;
}

/// cuDNN wants each head's sums together.
View sums_of(const Flash& flash) {
  const Shape& shape = flash.query.shape;
  return flash.log_sums.reshape({shape[0], shape[2], shape[1], 1}).transpose(1, 2);
}

}  // namespace

bool has_cudnn(const Device& device) {
  return device.info().cuda_capability >= 80 &&
         device.runtime().attachment<cuda::IfInstalled<Cudnn>>().library;
}

bool forward_with_cudnn(const Flash& flash) {
  return try_launch("attention_forward_cudnn", flash,
                    {flash.query, flash.key, flash.value, flash.output, sums_of(flash)}, 3);
}

void backward_with_cudnn(const Flash& flash, const View& upstream, const View& query_gradient,
                         const View& key_gradient, const View& value_gradient) {
  if (!try_launch("attention_backward_cudnn", flash,
                  {flash.query, flash.key, flash.value, flash.output, sums_of(flash), upstream,
                   query_gradient, key_gradient, value_gradient},
                  6)) {
    fail("attention: cuDNN has no backward pass for {}. Use --deterministic.",
         to_string(flash.query.shape));
  }
}

}  // namespace ingot
