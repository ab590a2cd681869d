// Stands in for cuBLAS, cuBLASLt, cuFFT and cuSOLVER, whose own headers declare what is defined here.
#if __has_include(<cublas_api.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#endif
#if __has_include(<cufft.h>)
#include <cufft.h>
#endif
#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>
#endif

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "cuda.hpp"

using namespace stand_in;
using namespace stand_in::cuda;

#if __has_include(<cublas_api.h>)

struct cublasContext {
  CUstream stream = nullptr;
};

namespace {

Matrix matrix(const void* address, int leading, long long stride, cublasOperation_t operation = CUBLAS_OP_N) {
  require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T, "a matrix is plain or transposed");
  return {address, leading, stride, operation == CUBLAS_OP_T};
}

bool wants_tf32() { return variable("WEFT_TF32") == "1"; }

Element element_of(cudaDataType type) {
  require(type == CUDA_R_16F || type == CUDA_R_16BF || type == CUDA_R_32F, "a type has 16 bits or is f32");
  return type == CUDA_R_16F ? Element::f16 : type == CUDA_R_16BF ? Element::bf16 : Element::f32;
}

cublasStatus_t blas_status(Status status) {
  return status == success ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* blas) {
  return blas_status(current().health() != success ? illegal_address : give(blas, new cublasContext()));
}
cublasStatus_t cublasDestroy(cublasHandle_t blas) {
  delete blas;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream(cublasHandle_t blas, cudaStream_t stream) {
  return blas_status(give(&blas->stream, stream));
}
cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) { return blas_status(give(version, 120400)); }
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  require((mode ^ CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) ==
              (wants_tf32() ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
          "partial sums stay in f32, and TF32 is used just when it is asked for");
  return CUBLAS_STATUS_SUCCESS;
}

#define GEMM(letter, T, element)                                                                                      \
  cublasStatus_t cublas##letter##gemmStridedBatched(                                                                  \
      cublasHandle_t blas, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k, const T* alpha,       \
      const T* a, int lda, long long a_stride, const T* b, int ldb, long long b_stride, const T* beta, T* c, int ldc, \
      long long c_stride, int batch) {                                                                                \
    const auto lock = enter();                                                                                        \
    return blas_status(gemm(own(blas->stream), Element::element, m, n, k, alpha, matrix(a, lda, a_stride, a_op),      \
                            matrix(b, ldb, b_stride, b_op), beta, matrix(c, ldc, c_stride), batch,                    \
                            {Element::element}));                                                                     \
  }
GEMM(S, float, f32)
GEMM(D, double, f64)
GEMM(C, cuComplex, c64)
GEMM(Z, cuDoubleComplex, c128)

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t blas, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batch, cublasComputeType_t sums,
                                          cublasGemmAlgo_t algorithm) {
  const auto lock = enter();
  require(a_type == b_type && (a_type == CUDA_R_16F || a_type == CUDA_R_16BF) && sums == CUBLAS_COMPUTE_32F &&
              algorithm == CUBLAS_GEMM_DEFAULT,
          "16-bit factors are summed in f32");
  return blas_status(gemm(own(blas->stream), element_of(a_type), m, n, k, alpha, matrix(a, lda, a_stride, a_op),
                          matrix(b, ldb, b_stride, b_op), beta, matrix(c, ldc, c_stride), batch, {element_of(c_type)}));
}

namespace {

struct Layout {
  cudaDataType type;
  std::uint64_t rows, columns;
  std::int64_t leading;
};

/// A product's description, or a preference.
struct Attributes {
  template <class T>
  T get(int attribute) const {
    T value{};
    require(bytes.contains(attribute) && bytes.at(attribute).size() == sizeof value,
            "an attribute is set, in its own size");
    std::memcpy(static_cast<void*>(&value), bytes.at(attribute).data(), sizeof value);
    return value;
  }

  std::map<int, std::string> bytes = {};
  cublasComputeType_t sums = CUBLAS_COMPUTE_32F;
};

template <class T>
T& as(void* handle) {
  return *static_cast<T*>(handle);
}

template <class Handle, class T>
cublasStatus_t create(Handle* handle, T object) {
  *handle = reinterpret_cast<Handle>(new T(std::move(object)));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t dispose(void* handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* handle, int attribute, const void* value, std::size_t bytes) {
  as<Attributes>(handle).bytes[attribute].assign(static_cast<const char*>(value), bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// clang-format off
size_t cublasLtGetVersion() { return 120400; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return blas_status(give(handle, reinterpret_cast<cublasLtHandle_t>(&current()))); }
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows, uint64_t columns, int64_t leading) {
  return create(layout, Layout{type, rows, columns, leading});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t sums, cudaDataType_t scales) {
  require(scales == CUDA_R_32F, "alpha and beta are f32");
  return create(product, Attributes{.sums = sums});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) { return create(preference, Attributes()); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return dispose<Layout>(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return dispose<Attributes>(product); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return dispose<Attributes>(preference); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return set(product, attribute, value, bytes);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return set(preference, attribute, value, bytes);
}
// clang-format on

// Its algorithm is the alignments that it was promised, and the workspace that it may use.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  static_assert(sizeof results[0] == 96 && offsetof(cublasLtMatmulHeuristicResult_t, state) == 72);
  const Attributes& given = as<Attributes>(preference);
  require(wanted == 1 && given.get<std::uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) ==
                             CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
          "partial sums stay in f32");
  results[0] = {};
  results[0].algo = {{given.get<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                      given.get<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                      given.get<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                      given.get<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
                      given.get<std::uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)}};
  return blas_status(give(found, fault("plan", current().ordinal) ? 0 : 1));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const auto lock = enter();
  const Attributes& product = as<Attributes>(description);
  const Layout &left = as<Layout>(a_layout), &right = as<Layout>(b_layout), &result = as<Layout>(d_layout);
  const auto a_op = product.get<cublasOperation_t>(CUBLASLT_MATMUL_DESC_TRANSA),
             b_op = product.get<cublasOperation_t>(CUBLASLT_MATMUL_DESC_TRANSB);
  const auto ending = product.get<cublasLtEpilogue_t>(CUBLASLT_MATMUL_DESC_EPILOGUE);
  const void* const bias = product.get<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  const auto shape = [](const Layout& x, cublasOperation_t op) {
    return op == CUBLAS_OP_N ? std::pair(x.rows, x.columns) : std::pair(x.columns, x.rows);
  };
  const auto [m, k] = shape(left, a_op);
  require(shape(right, b_op) == std::pair(k, result.columns) && m == result.rows && left.type == right.type,
          "the factors fit");
  require(reinterpret_cast<Gpu*>(handle) == &current() && c == d && c_layout == d_layout,
          "it works on its own GPU, in place");
  require(ending == CUBLASLT_EPILOGUE_BIAS || ending == CUBLASLT_EPILOGUE_RELU_BIAS, "the epilogue adds a bias");
  require(product.sums == (left.type == CUDA_R_32F && wants_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
          "TF32 is used just when it is asked for");
  const std::array addresses{a, b, c, bias};
  for (std::size_t i = 0; i < addresses.size(); ++i)
    require(reinterpret_cast<std::uintptr_t>(addresses[i]) % algorithm->data[i] == 0,
            "matrices are aligned as promised");
  require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 && workspace_bytes >= algorithm->data[4],
          "it has its workspace");
  return blas_status(gemm(own(stream), element_of(left.type), int(m), int(result.columns), int(k), alpha,
                          matrix(a, int(left.leading), 0, a_op), matrix(b, int(right.leading), 0, b_op), beta,
                          matrix(d, int(result.leading), 0), 1,
                          {element_of(result.type), bias, ending == CUBLASLT_EPILOGUE_RELU_BIAS}));
}

#endif

#if __has_include(<cufft.h>)

namespace {

struct FftPlan {
  Gpu* gpu;
  bool allocates = true;
  CUstream stream = nullptr;
  void* work_area = nullptr;
  cufftType type = {};
  std::vector<long long> extents = {};  // the innermost first
  long long batch = 0;
  Lines in = {}, out = {};

  std::size_t work_bytes() const { return extents[0] > 64 ? static_cast<std::size_t>(8 * extents[0] * batch) : 0; }
};

auto& fft_plans = *new std::map<cufftHandle, FftPlan>();

FftPlan& fft_plan(cufftHandle handle) {
  require(fft_plans.contains(handle) && fft_plans.at(handle).gpu == &current(), "a plan is used in its own context");
  return fft_plans.at(handle);
}

cufftResult fft_status(Status status) { return status == success ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED; }

cufftResult execute(cufftHandle handle, cufftType type, Element element, void* in, void* out, int direction) {
  const auto lock = enter();
  FftPlan& plan = fft_plan(handle);
  require(plan.type == type, "a plan is run on its own type");
  require(direction == CUFFT_FORWARD || direction == CUFFT_INVERSE, "a transform has a direction");
  plan.in.address = in;
  plan.out.address = out;
  return fft_status(fft(own(plan.stream), {element, plan.extents, plan.batch, direction == CUFFT_FORWARD ? -1 : 1},
                        plan.in, plan.out, plan.work_area, plan.work_bytes()));
}

}  // namespace

cufftResult cufftCreate(cufftHandle* handle) {
  static cufftHandle last = 0;
  const auto lock = enter();
  require(fft_plans.size() < 100, "plans do not pile up");
  fft_plans.emplace(++last, FftPlan{&current()});
  return fft_status(give(handle, last));
}

cufftResult cufftDestroy(cufftHandle handle) {
  const auto lock = enter();
  const FftPlan& plan = fft_plan(handle);
  require(plan.stream == nullptr || own(plan.stream).work.empty(), "a plan outlives its queued work");
  fft_plans.erase(handle);
  return CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* n, long long* inembed, long long istride,
                                long long idist, long long* onembed, long long ostride, long long odist, cufftType type,
                                long long batch, size_t* workSize) {
  const auto lock = enter();
  FftPlan& plan = fft_plan(handle);
  require(!plan.allocates, "work areas are Weft's");
  require(rank >= 1 && rank <= 3 && inembed != nullptr && onembed != nullptr, "the steps of lines count");
  require(std::min({*n, istride, idist, ostride, odist, batch}) > 0, "sizes and steps are positive");
  if (fault("plan", plan.gpu->ordinal)) return CUFFT_ALLOC_FAILED;
  plan = {plan.gpu, false, plan.stream, nullptr, type, {}, batch, {nullptr, {}, idist}, {nullptr, {}, odist}};
  for (int axis = rank - 1; axis >= 0; --axis) {
    plan.extents.push_back(n[axis]);
    plan.in.steps.push_back(std::exchange(istride, istride * inembed[axis]));
    plan.out.steps.push_back(std::exchange(ostride, ostride * onembed[axis]));
  }
  return fft_status(give(workSize, plan.work_bytes()));
}

// clang-format off
cufftResult cufftGetVersion(int* version) { return fft_status(give(version, 11200)); }
cufftResult cufftSetAutoAllocation(cufftHandle plan, int on) { return enter(), fft_status(give(&fft_plan(plan).allocates, on)); }
cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) { return enter(), fft_status(give(&fft_plan(plan).stream, stream)); }
cufftResult cufftSetWorkArea(cufftHandle plan, void* area) { return enter(), fft_status(give(&fft_plan(plan).work_area, area)); }
cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* in, cufftComplex* out, int direction) {
  return execute(plan, CUFFT_C2C, Element::c64, in, out, direction);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleComplex* out, int direction) {
  return execute(plan, CUFFT_Z2Z, Element::c128, in, out, direction);
}
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* in, cufftComplex* out) {
  return execute(plan, CUFFT_R2C, Element::f32, in, out, CUFFT_FORWARD);
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* in, cufftDoubleComplex* out) {
  return execute(plan, CUFFT_D2Z, Element::f64, in, out, CUFFT_FORWARD);
}
// clang-format on

#endif

#if __has_include(<cusolverDn.h>)

struct cusolverDnContext {
  CUstream stream = nullptr;
};

namespace {

using Solver = cusolverDnHandle_t;
constexpr int solver_work = 1000;

cusolverStatus_t solved(Status status) {
  return status == success ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

cusolverStatus_t asked(int* length) { return solved(give(length, solver_work)); }

Stream& ready(Solver solver, const void* work, int length = solver_work,
              cublasFillMode_t fill = CUBLAS_FILL_MODE_LOWER) {
  require(work != nullptr && length == solver_work, "a routine gets the work array that it asked for");
  require(fill == CUBLAS_FILL_MODE_LOWER, "the lower triangle is read");
  require(!own(solver->stream).capture, "cuSOLVER is kept out of graphs");
  return own(solver->stream);
}

}  // namespace

cusolverStatus_t cusolverGetVersion(int* version) { return solved(give(version, 11600)); }
cusolverStatus_t cusolverDnCreate(Solver* solver) { return solved(give(solver, new cusolverDnContext)); }
cusolverStatus_t cusolverDnSetStream(Solver solver, cudaStream_t stream) {
  return solved(give(&solver->stream, stream));
}

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define SOLVERS(X, letter, T, Real, forming, spectrum)                                                                \
  cusolverStatus_t cusolverDn##X##potrf_bufferSize(Solver, cublasFillMode_t, int, T*, int, int* length) {             \
    return asked(length);                                                                                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##getrf_bufferSize(Solver, int, int, T*, int, int* length) { return asked(length); }  \
  cusolverStatus_t cusolverDn##X##geqrf_bufferSize(Solver, int, int, T*, int, int* length) { return asked(length); }  \
  cusolverStatus_t cusolverDn##X##forming##_bufferSize(Solver, int, int, int, const T*, int, const T*, int* length) { \
    return asked(length);                                                                                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvd_bufferSize(Solver, int, int, int* length) { return asked(length); }           \
  cusolverStatus_t cusolverDn##X##spectrum##_bufferSize(Solver, cusolverEigMode_t, cublasFillMode_t, int, const T*,   \
                                                        int, const Real*, int* length) {                              \
    return asked(length);                                                                                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##potrf(Solver s, cublasFillMode_t fill, int n, T* a, int lda, T* work, int length,   \
                                        int* info) {                                                                  \
    return enter(), solved(potrf(ready(s, work, length, fill), letter, n, a, lda, info));                             \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##getrf(Solver s, int m, int n, T* a, int lda, T* work, int* pivots, int* info) {     \
    return enter(), solved(getrf(ready(s, work), letter, m, n, a, lda, pivots, info));                                \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##geqrf(Solver s, int m, int n, T* a, int lda, T* tau, T* work, int length,           \
                                        int* info) {                                                                  \
    return enter(), solved(geqrf(ready(s, work, length), letter, m, n, a, lda, tau, info));                           \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##forming(Solver s, int m, int n, int k, T* a, int lda, const T* tau, T* work,        \
                                          int length, int* info) {                                                    \
    return enter(), solved(orgqr(ready(s, work, length), letter, m, n, k, a, lda, tau, info));                        \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##gesvd(Solver s, signed char left, signed char right, int m, int n, T* a, int lda,   \
                                        Real* values, T* u, int ldu, T* vh, int ldvh, T* work, int length, Real*,     \
                                        int* info) {                                                                  \
    return enter(), solved(gesvd(ready(s, work, length), letter, {static_cast<char>(left), static_cast<char>(right)}, \
                                 m, n, {a, lda, 0}, values, {u, ldu, 0}, {vh, ldvh, 0}, info));                       \
  }                                                                                                                   \
  cusolverStatus_t cusolverDn##X##spectrum(Solver s, cusolverEigMode_t job, cublasFillMode_t fill, int n, T* a,       \
                                           int lda, Real* values, T* work, int length, int* info) {                   \
    return enter(), solved(syevd(ready(s, work, length, fill), letter, job == CUSOLVER_EIG_MODE_VECTOR, n, a, lda,    \
                                 values, info));                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)
SOLVERS(S, 's', float, float, orgqr, syevd)
SOLVERS(D, 'd', double, double, orgqr, syevd)
SOLVERS(C, 'c', cuComplex, float, ungqr, heevd)
SOLVERS(Z, 'z', cuDoubleComplex, double, ungqr, heevd)

#endif
