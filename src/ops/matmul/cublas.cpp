#include "ops/matmul/cublas.h"

#include <cublasLt.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "core/error.h"
#include "core/runtime.h"
#include "device/cuda/cuda_backend.h"
#include "device/cuda/cuda_driver.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

using cuda::Owned;

// What NVIDIA recommends for Hopper, whose kernels split k through it.
constexpr size_t workspace_bytes = size_t{32} << 20;

std::vector<std::string> library_candidates() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  const char* home = std::getenv("CUDA_HOME");
  return {name, fmt::format("{}/lib64/{}", home != nullptr ? home : "/usr/local/cuda", name)};
}

/// A matrix as cuBLAS sees it, column by column.
struct Matrix {
  /// From `[batch, outer, inner]`, contiguous in `inner`.
  explicit Matrix(const View& view)
      : dtype(view.dtype),
        rows(view.shape[2]),
        columns(view.shape[1]),
        stride(std::max(view.strides[1], view.shape[2])),
        batch_stride(view.shape[0] > 1 ? view.strides[0] : 0) {
    // A binding's start, and each batch's, against the buffer's own alignment.
    const auto offsets = static_cast<uint32_t>((view.offset | batch_stride) * size_of(dtype));
    alignment = uint32_t{1} << std::countr_zero(offsets | static_cast<uint32_t>(binding_alignment));
  }

  auto operator<=>(const Matrix&) const = default;

  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  int64_t batch_stride;
  uint32_t alignment;
};

/// A row-major c = a b^T is, column by column, c^T = b a^T; so b comes first.
struct Problem {
  auto operator<=>(const Problem&) const = default;

  Matrix first;
  Matrix second;
  Matrix result;
  bool transposes_first;
  bool transposes_second;
  bool has_bias;
  int32_t batch_count;
};

cudaDataType_t type_of(DType dtype) {
  if (dtype == DType::f32) return CUDA_R_32F;
  return dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

class Cublas {
 public:
  explicit Cublas(Backend& backend)
      : backend_(backend), workspace_(backend.allocate(workspace_bytes)) {
    if (!workspace_) throw OutOfMemory(backend.info().name, backend.free_bytes(), workspace_bytes);
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle));
    handle_ = {handle, cublasLtDestroy};
  }
  ~Cublas() { backend_.try_synchronize(); }

  void run(const Problem& problem, const std::array<Binding, 4>& bindings, bool accumulates) {
    CUstream stream = cuda::use_stream(backend_);
    const auto [first, second, bias, result] = bindings;
    auto found = plans_.find(problem);
    if (found == plans_.end()) found = plans_.emplace(problem, make_plan(problem, bias)).first;
    const Plan& plan = found->second;
    if (problem.has_bias) set(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, cuda::device_address(bias));
    const float alpha = 1;
    const float beta = accumulates ? 1 : 0;
    void* c = cuda::device_address(result);
    check(cublasLtMatmul(handle_.get(), plan.operation.get(), &alpha, cuda::device_address(first),
                         plan.first.get(), cuda::device_address(second), plan.second.get(), &beta,
                         c, plan.result.get(), c, plan.result.get(), &plan.algorithm,
                         cuda::device_address(*workspace_), workspace_bytes, stream));
  }

 private:
  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> first;
    Owned<cublasLtMatrixLayout_t> second;
    Owned<cublasLtMatrixLayout_t> result;
    cublasLtMatmulAlgo_t algorithm;
  };

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      fail("matmul: cuBLASLt: {}", cublasLtGetStatusString(status));
  }

  template <typename Value>
  void set(const Plan& plan, cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(plan.operation.get(), attribute,
                                         static_cast<const void*>(&value), sizeof(Value)));
  }

  Owned<cublasLtMatrixLayout_t> make_layout(const Matrix& matrix, int32_t batch_count) const {
    cublasLtMatrixLayout_t layout = nullptr;
    check(cublasLtMatrixLayoutCreate(&layout, type_of(matrix.dtype), matrix.rows, matrix.columns,
                                     matrix.stride));
    Owned<cublasLtMatrixLayout_t> owned{layout, cublasLtMatrixLayoutDestroy};
    check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch_count,
                                           sizeof batch_count));
    check(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                           &matrix.batch_stride, sizeof matrix.batch_stride));
    return owned;
  }

  Plan make_plan(const Problem& problem, const Binding& bias) const {
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    Plan plan{.operation = {operation, cublasLtMatmulDescDestroy},
              .first = make_layout(problem.first, problem.batch_count),
              .second = make_layout(problem.second, problem.batch_count),
              .result = make_layout(problem.result, problem.batch_count)};
    set(plan, CUBLASLT_MATMUL_DESC_TRANSA, problem.transposes_first ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(plan, CUBLASLT_MATMUL_DESC_TRANSB, problem.transposes_second ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (problem.has_bias) {
      set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, cuda::device_address(bias));
    }
    plan.algorithm = choose_algorithm(plan, problem);
    return plan;
  }

  /// The library's first suggestion. It depends only on the problem, so runs repeat bit for bit.
  cublasLtMatmulAlgo_t choose_algorithm(const Plan& plan, const Problem& problem) const {
    cublasLtMatmulPreference_t preference = nullptr;
    check(cublasLtMatmulPreferenceCreate(&preference));
    const Owned<cublasLtMatmulPreference_t> owned{preference, cublasLtMatmulPreferenceDestroy};
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.first.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.second.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.result.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.result.alignment);

    cublasLtMatmulHeuristicResult_t suggestion{};
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), plan.operation.get(), plan.first.get(),
                                         plan.second.get(), plan.result.get(), plan.result.get(),
                                         preference, 1, &suggestion, &count));
    if (count == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
    return suggestion.algo;
  }

  // NOLINTBEGIN(readability-identifier-naming): the library's names.
  SharedLibrary library_{library_candidates()};
  INGOT_IMPORT(library_, cublasLtCreate);
  INGOT_IMPORT(library_, cublasLtDestroy);
  INGOT_IMPORT(library_, cublasLtGetStatusString);
  INGOT_IMPORT(library_, cublasLtMatmul);
  INGOT_IMPORT(library_, cublasLtMatmulAlgoGetHeuristic);
  INGOT_IMPORT(library_, cublasLtMatmulDescCreate);
  INGOT_IMPORT(library_, cublasLtMatmulDescDestroy);
  INGOT_IMPORT(library_, cublasLtMatmulDescSetAttribute);
  INGOT_IMPORT(library_, cublasLtMatmulPreferenceCreate);
  INGOT_IMPORT(library_, cublasLtMatmulPreferenceDestroy);
  INGOT_IMPORT(library_, cublasLtMatmulPreferenceSetAttribute);
  INGOT_IMPORT(library_, cublasLtMatrixLayoutCreate);
  INGOT_IMPORT(library_, cublasLtMatrixLayoutDestroy);
  INGOT_IMPORT(library_, cublasLtMatrixLayoutSetAttribute);
  // NOLINTEND(readability-identifier-naming)

  Backend& backend_;
  std::unique_ptr<Buffer> workspace_;
  Owned<cublasLtHandle_t> handle_;
  std::map<Problem, Plan> plans_;
};

/// Remembers whether the library loads, so that a machine without it searches once.
struct LibraryCheck {
  explicit LibraryCheck(Backend& /*backend*/) {
    try {
      const SharedLibrary library(library_candidates());
    } catch (const Error&) {
      loads = false;
    }
  }

  bool loads = true;
};

Matrix matrix_of(const View& operand) {
  return Matrix(is_deep(operand) ? operand : operand.transpose(1, 2));
}

}  // namespace

bool has_cublas(const Device& device) {
  return device.info().cuda_capability > 0 && device.runtime().attachment<LibraryCheck>().loads;
}

Launch plan_cublas(const Multiplication& work) {
  const Problem problem{.first = matrix_of(work.b),
                        .second = matrix_of(work.a),
                        .result = Matrix(work.c),
                        .transposes_first = is_deep(work.b),
                        .transposes_second = !is_deep(work.a),
                        .has_bias = work.bias.present(),
                        .batch_count = static_cast<int32_t>(work.batch_count())};
  const kernels::Input a(work.a), b(work.b), bias(work.bias);
  const kernels::Output c(work.c);
  Cublas& cublas = work.c.device.runtime().attachment<Cublas>();
  return {.name = "matmul_cublas",
          .arguments = {to_argument(a), to_argument(b), to_argument(bias), to_argument(c)},
          .group_count = 1,
          .call = [=, &cublas, accumulates = work.accumulates](Backend&) {
            cublas.run(problem, {b, a, bias, c}, accumulates);
          }};
}

}  // namespace ingot
