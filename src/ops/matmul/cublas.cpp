#include "ops/matmul/cublas.h"

#include <cublasLt.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/cache_folder.h"
#include "core/error.h"
#include "core/runtime.h"
#include "device/cuda/cuda_backend.h"
#include "device/cuda/cuda_driver.h"
#include "device/cuda/cuda_libraries.h"
#include "ops/matmul/choices.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// What NVIDIA recommends for Hopper, whose kernels split k through it.
constexpr size_t workspace_bytes = size_t{32} << 20;

// How many of the library's suggestions are timed, and how often each. More find little better.
constexpr int candidate_count = 8;
constexpr int timed_rounds = 4;
// Below this many multiplications, a product takes about as long as its launch, however it is done.
constexpr int64_t least_measured_work = int64_t{1} << 28;

std::vector<std::string> library_candidates() {
  return cuda::library_candidates(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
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

  std::string text() const {
    return fmt::format("{}:{}x{}:{}:{}:{}", to_string(dtype), rows, columns, stride, batch_stride,
                       alignment);
  }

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

  std::string text() const {
    return fmt::format("{},{},{},{:d}{:d}{:d}{:d}{:d}{:d}{:d},{}", first.text(), second.text(),
                       result.text(), transposes_first, transposes_second, has_bias, has_gelu,
                       accumulates, has_scales, is_long_sum, batch_count);
  }

  Matrix first;
  Matrix second;
  Matrix result;
  bool transposes_first;
  bool transposes_second;
  bool has_bias;
  bool has_gelu;
  bool accumulates;
  bool has_scales;
  bool is_long_sum;
  bool is_measured;
  int32_t batch_count;
};

/// The first, second, bias, result and its GELU, and the scales of the first two.
using Bindings = std::array<Binding, 7>;
using Addresses = std::array<void*, std::tuple_size_v<Bindings>>;

cudaDataType_t type_of(DType dtype) {
  if (dtype == DType::f32) return CUDA_R_32F;
  if (dtype == DType::fp8) return CUDA_R_8F_E4M3;
  return dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

class Cublas {
 public:
  static constexpr const char* if_missing =
      "without cuBLASLt, most products are several times slower";

  explicit Cublas(Backend& backend)
      : backend_(backend), workspace_(backend.allocate(workspace_bytes)) {
    if (!workspace_) throw OutOfMemory(backend.info().name, backend.free_bytes(), workspace_bytes);
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle));
    handle_ = {handle, cublasLtDestroy};
  }
  ~Cublas() { backend_.try_synchronize(); }

  /// Chooses the algorithm, which cannot be done while a stream is being captured.
  void prepare(const Problem& problem, const Bindings& bindings) {
    if (plans_.contains(problem)) return;
    cuda::use_stream(backend_);
    Plan plan = make_plan(problem);
    const std::vector<cublasLtMatmulAlgo_t> candidates = suggest(plan, problem);
    std::optional<size_t> choice;
    if (problem.is_measured) {
      choice = choices_.find(problem.text());
      if (!choice) choice = measure(plan, problem, candidates, bindings);
    }
    plan.algorithm = candidates[std::min(choice.value_or(0), candidates.size() - 1)];
    plans_.emplace(problem, std::move(plan));
  }

  void run(const Problem& problem, const Bindings& bindings) {
    Addresses addresses{};
    std::ranges::transform(bindings, addresses.begin(),
                           [](const Binding& binding) { return cuda::device_address(binding); });
    const Plan& plan = plans_.at(problem);
    run(plan, plan.algorithm, problem, addresses);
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

  void run(const Plan& plan, const cublasLtMatmulAlgo_t& algorithm, const Problem& problem,
           const Addresses& addresses) {
    const auto [first, second, bias, product, gelu, first_scale, second_scale] = addresses;
    if (problem.has_scales) set_scales(plan, first_scale, second_scale);
    if (problem.has_gelu) set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, product);
    void* result = problem.has_gelu ? gelu : product;
    if (problem.has_bias) set(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    const float alpha = 1;
    const float beta = problem.accumulates ? 1 : 0;
    check(cublasLtMatmul(handle_.get(), plan.operation.get(), &alpha, first, plan.first.get(),
                         second, plan.second.get(), &beta, result, plan.result.get(), result,
                         plan.result.get(), &algorithm, workspace_->address(), workspace_bytes,
                         cuda::use_stream(backend_)));
  }

  /// On stand-ins, as the operands of a capture have no memory yet. Nothing if those do not fit.
  std::optional<size_t> measure(const Plan& plan, const Problem& problem,
                                std::span<const cublasLtMatmulAlgo_t> candidates,
                                const Bindings& bindings) {
    std::array<std::unique_ptr<Buffer>, std::tuple_size_v<Bindings>> buffers;
    Addresses addresses{};
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = backend_.allocate(bindings[i].size_bytes + binding_alignment);
      if (!buffers[i]) return std::nullopt;
      addresses[i] = buffers[i]->address();
    }
    std::vector<Launch> launches;
    launches.reserve(timed_rounds * candidates.size());
    for (size_t i = 0; i < timed_rounds * candidates.size(); ++i) {
      launches.push_back({.call = [&, i](Backend&) {
        run(plan, candidates[i % candidates.size()], problem, addresses);
      }});
    }
    std::vector<double> seconds = backend_.time(launches);
    // Only a clear gain displaces the first suggestion.
    for (size_t i = 0; i < seconds.size(); i += candidates.size()) seconds[i] *= 0.98;
    const size_t fastest = std::ranges::min_element(seconds) - seconds.begin();
    return choices_.add(problem.text(), fastest % candidates.size());
  }

  std::filesystem::path choices_path() const {
    const std::filesystem::path folder = cache_folder();
    if (folder.empty()) return {};
    const size_t gpu = std::hash<std::string>{}(backend_.info().hardware);
    return folder / fmt::format("cublas-{}-{:x}.txt", cublasLtGetVersion(), gpu);
  }

  template <typename Value>
  void set(const Plan& plan, cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(plan.operation.get(), attribute,
                                         static_cast<const void*>(&value), sizeof(Value)));
  }

  void set_scales(const Plan& plan, void* first, void* second) const {
    set(plan, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, first);
    set(plan, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, second);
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

  Plan make_plan(const Problem& problem) const {
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    Plan plan{.operation = {operation, cublasLtMatmulDescDestroy},
              .first = make_layout(problem.first, problem.batch_count),
              .second = make_layout(problem.second, problem.batch_count),
              .result = make_layout(problem.result, problem.batch_count)};
    set(plan, CUBLASLT_MATMUL_DESC_TRANSA, problem.transposes_first ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(plan, CUBLASLT_MATMUL_DESC_TRANSB, problem.transposes_second ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (problem.first.dtype == DType::fp8 && !problem.is_long_sum)
      set(plan, CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
    if (problem.has_scales) set_scales(plan, workspace_->address(), workspace_->address());
    if (problem.has_bias) {
      set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      // Only its alignment matters for now.
      set(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, workspace_->address());
    }
    if (problem.has_gelu) {
      set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_AUX_BIAS);
      set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, workspace_->address());
      set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, problem.result.stride);
    }
    return plan;
  }

  /// They depend only on the problem. None adds with atomics, so each repeats bit for bit.
  std::vector<cublasLtMatmulAlgo_t> suggest(const Plan& plan, const Problem& problem) const {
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

    std::array<cublasLtMatmulHeuristicResult_t, candidate_count> suggestions{};
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), plan.operation.get(), plan.first.get(),
                                         plan.second.get(), plan.result.get(), plan.result.get(),
                                         preference, problem.is_measured ? candidate_count : 1,
                                         suggestions.data(), &count));
    if (count == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
    std::vector<cublasLtMatmulAlgo_t> algorithms(count);
    for (int i = 0; i < count; ++i) algorithms[i] = suggestions[i].algo;
    return algorithms;
  }

  // NOLINTBEGIN(readability-identifier-naming): the library's names.
  SharedLibrary library_{library_candidates()};
  INGOT_IMPORT(library_, cublasLtCreate);
  INGOT_IMPORT(library_, cublasLtDestroy);
  INGOT_IMPORT(library_, cublasLtGetStatusString);
  INGOT_IMPORT(library_, cublasLtGetVersion);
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
  Choices choices_{choices_path()};
};

Matrix matrix_of(const View& operand) {
  return Matrix(is_deep(operand) ? operand : operand.transpose(1, 2));
}

}  // namespace

bool has_cublas(const Device& device) {
  return device.info().cuda_capability > 0 &&
         device.runtime().attachment<cuda::IfInstalled<Cublas>>().library;
}

Launch plan_cublas(const Multiplication& work) {
  Runtime& runtime = work.c.device.runtime();
  // What runs many times repays the measuring.
  const bool is_measured = (runtime.is_capturing() || work.is_repeated) &&
                           !runtime.options().deterministic &&
                           work.c.element_count() * work.k() >= least_measured_work;
  const Problem problem{.first = matrix_of(work.b),
                        .second = matrix_of(work.a),
                        .result = Matrix(work.c),
                        .transposes_first = is_deep(work.b),
                        .transposes_second = !is_deep(work.a),
                        .has_bias = work.bias.present(),
                        .has_gelu = work.gelu.present(),
                        .accumulates = work.accumulates,
                        .has_scales = work.a_scale.present(),
                        .is_long_sum = work.is_long_sum,
                        .is_measured = is_measured,
                        .batch_count = static_cast<int32_t>(work.batch_count())};
  const kernels::Input a(work.a), b(work.b), bias(work.bias);
  const kernels::Input a_scale(work.a_scale), b_scale(work.b_scale);
  const kernels::Output c(work.c), gelu(work.gelu);
  Cublas& cublas = *runtime.attachment<cuda::IfInstalled<Cublas>>().library;
  const Bindings bindings{b, a, bias, c, gelu, b_scale, a_scale};
  cublas.prepare(problem, bindings);
  return {.name = "matmul_cublas",
          .arguments = {to_argument(a), to_argument(b), to_argument(bias), to_argument(c),
                        to_argument(gelu), to_argument(a_scale), to_argument(b_scale)},
          .group_count = 1,
          .call = [=, &cublas](Backend&) { cublas.run(problem, bindings); }};
}

}  // namespace ingot
