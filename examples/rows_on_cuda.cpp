// A causal softmax, in place, on memory and a stream that the program made with the CUDA runtime.
#include <cuda_runtime.h>
#include <ingot/rows.h>

#include <iostream>
#include <stdexcept>
#include <vector>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

int main() try {
  constexpr int time = 4;
  constexpr size_t size_bytes = sizeof(float) * time * time;
  cudaStream_t stream = nullptr;
  void* memory = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaMalloc(&memory, size_bytes));
  check(cudaMemsetAsync(memory, 0, size_bytes, stream));

  const auto device = ingot::Device::open("cuda");
  {
    const ingot::OnCudaStream on_stream(device, stream);
    const auto scores = ingot::Tensor::borrow(device, memory, {time, time});
    ingot::rows::softmax(scores, scores, {.scale = 0.125F, .causal = true});
  }

  std::vector<float> weights(time * time);
  check(cudaMemcpyAsync(weights.data(), memory, size_bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  for (int i = 0; i < time * time; ++i)
    std::cout << weights[i] << (i % time == time - 1 ? '\n' : ' ');
  check(cudaFree(memory));
  check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
