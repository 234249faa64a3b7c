#include "ops/attention/cudnn_graph.h"

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

#include "ingot/error.h"

// The front end finds cuDNN's functions through this. It is set once, and never closed.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace ingot {
namespace {

namespace frontend = cudnn_frontend;
using Operand = std::shared_ptr<frontend::graph::Tensor_attributes>;

enum Place : uint8_t { query, key, value, output, sums, upstream, first_gradient };

void* open_library(const std::vector<std::string>& candidates) {
  for (const std::string& candidate : candidates) {
    if (void* library = dlopen(candidate.c_str(), RTLD_NOW)) return library;
  }
  return nullptr;
}

class AttentionGraph final : public CudnnGraph {
 public:
  AttentionGraph(cudnnHandle_t handle, CudnnAttention attention)
      : handle_(handle), attention_(std::move(attention)) {
    graph_
        .set_io_data_type(attention_.is_bf16 ? frontend::DataType_t::BFLOAT16
                                             : frontend::DataType_t::HALF)
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT);
    attention_.operands.size() > upstream ? describe_backward() : describe_forward();
  }

  bool build() { return graph_.build(handle_, {frontend::HeurMode_t::A}).is_good(); }

  int64_t workspace_bytes() const override { return graph_.get_workspace_size(); }

  void run(std::span<void* const> operands, void* workspace, void* stream) const override {
    std::unordered_map<int64_t, void*> addresses;
    for (size_t place = 0; place < operands.size(); ++place) {
      addresses[id_of(place)] = operands[place];
    }
    frontend::detail::set_stream(handle_, static_cast<cudaStream_t>(stream));
    auto status = graph_.execute(handle_, addresses, workspace);
    if (status.is_bad()) throw Error("attention: cuDNN: " + status.get_message());
  }

 private:
  static int64_t id_of(size_t place) { return static_cast<int64_t>(place) + 1; }

  Operand lay_out(Operand operand, size_t place) const {
    const auto& [shape, strides] = attention_.operands[place];
    operand->set_uid(id_of(place)).set_dim(shape).set_stride(strides);
    if (place == sums) operand->set_data_type(frontend::DataType_t::FLOAT);
    return operand;
  }

  Operand input(Place place) { return lay_out(graph_.tensor({}), place); }
  void result(const Operand& operand, size_t place) { lay_out(operand, place)->set_output(true); }

  void describe_forward() {
    const auto results = graph_.sdpa(input(query), input(key), input(value),
                                     frontend::graph::SDPA_attributes()
                                         .set_generate_stats(true)
                                         .set_causal_mask(attention_.causal)
                                         .set_attn_scale(attention_.scale));
    result(results[0], output);
    result(results[1], sums);
  }

  void describe_backward() {
    const auto gradients = graph_.sdpa_backward(input(query), input(key), input(value),
                                                input(output), input(upstream), input(sums),
                                                frontend::graph::SDPA_backward_attributes()
                                                    .set_causal_mask(attention_.causal)
                                                    .set_attn_scale(attention_.scale));
    for (size_t i = 0; i < gradients.size(); ++i) result(gradients[i], first_gradient + i);
  }

  cudnnHandle_t handle_;
  CudnnAttention attention_;
  frontend::graph::Graph graph_;
};

}  // namespace

std::string CudnnLibrary::file_name() { return "libcudnn.so." + std::to_string(CUDNN_MAJOR); }

CudnnLibrary::CudnnLibrary(const std::vector<std::string>& candidates) {
  static const void* const library = frontend::cudnn_dlhandle = open_library(candidates);
  cudnnHandle_t handle = nullptr;
  if (library == nullptr || frontend::detail::create_handle(&handle) != CUDNN_STATUS_SUCCESS) {
    throw Error("cuDNN does not load");
  }
  handle_ = std::shared_ptr<cudnnContext>(handle, frontend::detail::destroy_handle);
}

std::unique_ptr<CudnnGraph> CudnnLibrary::build(const CudnnAttention& attention) const {
  try {
    auto graph =
        std::make_unique<AttentionGraph>(static_cast<cudnnHandle_t>(handle_.get()), attention);
    return graph->build() ? std::move(graph) : nullptr;
  } catch (const std::runtime_error&) {
    // The front end has not found a library that it needs.
    return nullptr;
  }
}

}  // namespace ingot
