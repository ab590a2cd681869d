// Products that add a bias and rectify in the same kernel. The numbers are those of cublasLt.h.
#include <algorithm>
#include <cmath>

#include "backends/cuda/gpu.hpp"
#include "base/lru_cache.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

constexpr int compute_32f = 68, compute_tf32 = 77;
constexpr int a_operation = 3, b_operation = 4, epilogue = 7, bias_pointer = 8;  // of a product
constexpr std::uint32_t adds_bias = 4, adds_bias_and_rectifies = 6;
constexpr int most_workspace = 1, allowed_reductions = 3, first_alignment = 5;  // of a preference
/// Partial sums are kept in f32, and added in a fixed order.
constexpr std::uint32_t in_type_of_sums = 2;

/// What NVIDIA advises for Hopper, and more than earlier GPUs need.
constexpr std::size_t workspace_bytes = 32 << 20;
constexpr std::size_t most_plans = 256;

struct Heuristic {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  Status status;
  float waves;
  std::array<int, 4> reserved;
};

/// Of an address, as far as the library cares.
std::uint32_t alignment_of(const void* address) {
  const auto bits = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(address)) | 256;
  return bits & (~bits + 1);
}

class Library {
 public:
  Library(VendorLibrary library, const Gpu& gpu) : library_(std::move(library)) {
    if (library_.call("cublasLtCreate", &handle_) != 0 || gpu.api.allocate(&workspace_, workspace_bytes) != 0)
      fail<DeviceError>("cuBLASLt did not start");
    rectifies_ = keeps_nans(gpu);
  }

  bool multiply(const BlasCall& call, const void* bias, bool rectifies, Handle stream) {
    if ((rectifies && !rectifies_) || call.batch != 1 || !(is_half(call.type) || call.type == f32)) return false;
    const std::uint32_t of_result = std::min(alignment_of(call.c.start), alignment_of(bias));
    const Alignments alignments{alignment_of(call.a.start), alignment_of(call.b.start), of_result, of_result};
    const Key key{call.type,
                  call.result,
                  rectifies,
                  call.a.is_transposed,
                  call.b.is_transposed,
                  {call.m, call.n, call.k, call.a.leading, call.b.leading, call.c.leading},
                  alignments};
    const std::optional<Plan>* plan = plans_.find(key);
    if (plan == nullptr) {
      plans_.make_room(most_plans);
      plan = &plans_.add(key, make_plan(call, bias, rectifies, alignments));
    }
    if (!*plan) return false;
    const auto& [product, a, b, c, choice] = **plan;
    return set(product, bias_pointer, bias) &&
           library_.call("cublasLtMatmul", handle_, product.get(), call.factor(0), call.a.start, a.get(), call.b.start,
                         b.get(), call.factor(1), call.c.start, c.get(), call.c.start, c.get(), &choice.algorithm,
                         workspace_, workspace_bytes, stream) == 0;
  }

 private:
  using Alignments = std::array<std::uint32_t, 4>;
  using Key = std::tuple<DType, DType, bool, bool, bool, std::array<int, 6>, Alignments>;
  struct Plan {
    Owner product, a, b, c;
    Heuristic choice{};
  };

  /// Null if it fails.
  template <class... Arguments>
  Owner create(const std::string& kind, Arguments... arguments) const {
    Status (*destroy)(Handle) = nullptr;
    library_.bind(destroy, cat("cublasLt", kind, "Destroy"));
    Handle made = nullptr;
    return {library_.call(cat("cublasLt", kind, "Create"), &made, arguments...) == 0 ? made : nullptr, destroy};
  }

  template <class T>
  bool set(const Owner& object, int attribute, T value, const char* function = "cublasLtMatmulDescSetAttribute") const {
    return library_.call(function, object.get(), attribute, static_cast<const void*>(&value), sizeof value) == 0;
  }

  std::optional<Plan> make_plan(const BlasCall& call, const void* bias, bool rectifies,
                                const Alignments& alignments) const {
    const auto layout = [&](const BlasCall::Matrix& x, DType type, std::uint64_t rows, std::uint64_t columns) {
      if (x.is_transposed) std::swap(rows, columns);
      return create("MatrixLayout", cuda_data_type(type), rows, columns, std::int64_t{x.leading});
    };
    Plan plan{
        create("MatmulDesc", call.type == f32 && settings().tf32 ? compute_tf32 : compute_32f, cuda_data_type(f32)),
        layout(call.a, call.type, call.m, call.k), layout(call.b, call.type, call.k, call.n),
        layout(call.c, call.result, call.m, call.n)};
    const Owner preference = create("MatmulPreference");
    const auto prefer = [&](int attribute, auto value) {
      return set(preference, attribute, value, "cublasLtMatmulPreferenceSetAttribute");
    };
    bool is_set = plan.product && plan.a && plan.b && plan.c && preference &&
                  set(plan.product, a_operation, std::int32_t{call.a.is_transposed}) &&
                  set(plan.product, b_operation, std::int32_t{call.b.is_transposed}) &&
                  set(plan.product, epilogue, rectifies ? adds_bias_and_rectifies : adds_bias) &&
                  set(plan.product, bias_pointer, bias) && prefer(most_workspace, std::uint64_t{workspace_bytes}) &&
                  prefer(allowed_reductions, in_type_of_sums);
    for (int i = 0; i < 4; ++i) is_set = is_set && prefer(first_alignment + i, alignments[i]);
    int found = 0;
    if (!is_set ||
        library_.call("cublasLtMatmulAlgoGetHeuristic", handle_, plan.product.get(), plan.a.get(), plan.b.get(),
                      plan.c.get(), plan.c.get(), preference.get(), 1, &plan.choice, &found) != 0) {
      return std::nullopt;
    }
    return found > 0 && plan.choice.status == 0 ? std::optional(std::move(plan)) : std::nullopt;
  }

  /// Whether a NaN passes through the library's rectifier, as it does through Weft's. The documentation does not say.
  bool keeps_nans(const Gpu& gpu) {
    constexpr int side = 16, size = side * side;
    std::array<float, 2 * size> numbers{NAN};  // the factors and the bias, and then the result
    Handle memory = nullptr;
    if (gpu.api.allocate(&memory, sizeof numbers) != 0) return false;
    const BlasCall::Matrix factor{memory, side, 0, false}, result{static_cast<float*>(memory) + size, side, 0, false};
    const bool has_run =
        gpu.api.copy_in(memory, numbers.data(), sizeof numbers, gpu.stream()) == 0 &&
        multiply({f32, f32, 1, side, side, side, factor, factor, result, {}, {1}}, memory, true, gpu.stream()) &&
        gpu.api.copy_out(numbers.data(), memory, sizeof numbers, gpu.stream()) == 0;
    gpu.when_idle([&] { static_cast<void>(gpu.api.free(memory)); });
    return has_run && std::isnan(numbers[size]);
  }

  VendorLibrary library_;
  Handle handle_ = nullptr, workspace_ = nullptr;  // kept as long as the device, which is for ever
  bool rectifies_ = true;
  LruCache<Key, std::optional<Plan>> plans_;
};

}  // namespace

BlasWithEpilogue open_cublaslt(const VendorLibrary& library, const Gpu& gpu) {
  std::size_t (*version)() = nullptr;
  library.bind(version, "cublasLtGetVersion");
  return {cat("cuBLASLt ", version()), std::bind_front(&Library::multiply, std::make_shared<Library>(library, gpu))};
}

}  // namespace weft::backends::cuda
