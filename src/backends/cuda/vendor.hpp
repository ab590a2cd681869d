// HIP mirrors CUDA's driver API, NVRTC and cuBLAS call for call, so one driver serves both. This is what differs.
//
// The functions are declared here so that Weft builds without either toolkit. The stand-in drivers in tests/ implement
// them against the vendors' own headers.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/source/dialect.hpp"
#include "backends/vendor_library.hpp"
#include "runtime/backend.hpp"
#include "runtime/fft_library.hpp"

namespace weft::backends::cuda {

/// 0 is success.
using Status = int;
/// A context, stream, event, module, function or graph, or an address on the device.
using Handle = void*;
using Owner = std::unique_ptr<void, Status (*)(Handle)>;

struct DriverApi {
  Status (*init)(unsigned flags);
  Status (*version)(int* version);
  Status (*device_count)(int* count);
  Status (*device_get)(int* device, int ordinal);
  Status (*device_name)(char* name, int size, int device);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*device_memory)(std::size_t* bytes, int device);
  Status (*can_access_peer)(int* can, int device, int peer);

  Status (*allocate)(Handle* address, std::size_t bytes);
  Status (*free)(Handle address);
  Status (*allocate_host)(void** memory, std::size_t bytes, unsigned flags);
  Status (*free_host)(void* memory);
  Status (*copy_in)(Handle to, const void* from, std::size_t bytes, Handle stream);
  Status (*copy_out)(void* to, Handle from, std::size_t bytes, Handle stream);

  Status (*create_stream)(Handle* stream, unsigned flags);
  Status (*destroy_stream)(Handle stream);
  Status (*wait_for_stream)(Handle stream);
  Status (*wait_for_device)();
  Status (*order_after)(Handle stream, Handle event, unsigned flags);
  Status (*create_event)(Handle* event, unsigned flags);
  Status (*destroy_event)(Handle event);
  Status (*record)(Handle event, Handle stream);
  Status (*wait_for_event)(Handle event);

  Status (*load_module)(Handle* module, const void* image);
  Status (*unload_module)(Handle module);
  Status (*find_function)(Handle* function, Handle module, const char* name);
  Status (*function_attribute)(int* value, int attribute, Handle function);
  /// Null if no kernel can have more local memory than it declares.
  Status (*set_function_attribute)(Handle function, int attribute, int value);
  Status (*resident_groups)(int* groups, Handle function, int group_items, std::size_t dynamic_local_bytes);
  Status (*launch)(Handle function, unsigned groups_x, unsigned groups_y, unsigned groups_z, unsigned x, unsigned y,
                   unsigned z, unsigned dynamic_local_bytes, Handle stream, void** parameters, void** extra);

  /// All null if the driver's graphs are not used.
  Status (*begin_capture)(Handle stream, int mode);
  Status (*end_capture)(Handle stream, Handle* graph);
  Status (*destroy_graph)(Handle graph);
  Status (*instantiate)(Handle* executable, Handle graph, unsigned long long flags);
  Status (*launch_graph)(Handle executable, Handle stream);
  Status (*destroy_executable)(Handle executable);

  /// The numbers of some device attributes.
  struct {
    int max_group, local_bytes, cores, integrated, subgroup, watchdog;
  } attributes;
  /// What ends a launch's `extra`.
  std::uintptr_t end_of_extra;
};

struct Unit {
  int device = 0;
  Handle context = nullptr;
};

/// NVRTC or hiprtc.
struct Rtc {
  /// Its functions start with `prefix`, and the one that gives machine code is Get + `code`.
  Rtc(const VendorLibrary& library, const std::string& prefix, const std::string& code);

  struct Output {
    std::string code;
    std::string log;
  };
  struct Getter {
    Status (*size)(Handle program, std::size_t* bytes) = nullptr;
    Status (*get)(Handle program, char* bytes) = nullptr;
  };

  /// Gives what `getter` reads. Throws CompileError.
  Output run(const ir::Kernel& kernel, const std::string& source, const std::vector<std::string>& options,
             const Getter& getter) const;

  std::string name;  // with its version
  Getter machine_code;

 private:
  Status (*create_)(Handle* program, const char* source, const char* name, int headers, const char* const* contents,
                    const char* const* names) = nullptr;
  Status (*compile_)(Handle program, int count, const char* const* options) = nullptr;
  Status (*destroy_)(Handle* program) = nullptr;
  Getter log_;
};

/// A product in the terms of BLAS, whose matrices are columns with a leading dimension.
struct BlasCall {
  /// Nothing if the strides or the sizes do not allow it. A bias then has an element for each row of c.
  static std::optional<BlasCall> of(const runtime::Gemm& product);

  struct Matrix {
    void* start;
    int leading;
    long long stride;
    bool is_transposed;
  };
  DType type, result;
  int batch, m, n, k;
  Matrix a, b, c;

  /// Alpha for 0 and beta for 1, in the type of the sums.
  const void* factor(std::size_t which) const {
    return real_type(type) == f64 ? static_cast<const void*>(&wide[2 * which]) : &narrow[2 * which];
  }
  // A complex number starts with its real part, so these serve the real types too.
  alignas(16) std::array<double, 4> wide;
  alignas(16) std::array<float, 4> narrow;
};

/// NVIDIA's number for f16, bf16 or f32.
inline int cuda_data_type(DType type) { return type == f16 ? 2 : type == bf16 ? 14 : 0; }

/// cuBLAS or rocBLAS, bound to one stream at a time.
class Blas {
 public:
  using Multiply = Status (*)(Handle blas, int a_operation, int b_operation, int m, int n, int k, const void* alpha,
                              const void* a, int a_leading, long long a_stride, const void* b, int b_leading,
                              long long b_stride, const void* beta, void* c, int c_leading, long long c_stride,
                              int batch);

  /// False if it does not take the product.
  bool multiply(const BlasCall& call) const;

  std::string name;  // with its version
  Owner handle{nullptr, nullptr};
  Status (*set_stream)(Handle blas, Handle stream) = nullptr;
  int plain = 0, transposed = 0;  // the operations' numbers
  Multiply for_f32 = nullptr, for_f64 = nullptr, for_c64 = nullptr, for_c128 = nullptr;
  std::function<Status(Handle blas, int a_operation, int b_operation, const BlasCall& call)> for_halves;
};

/// cuBLASLt.
struct BlasWithEpilogue {
  std::string name;  // with its version
  /// Empty if the library is absent. False if it does not take the product.
  std::function<bool(const BlasCall& call, const void* bias, bool rectifies, Handle stream)> multiply = {};
};

/// cuFFT or rocFFT.
struct FftApi {
  std::string name;  // with its version
  /// Empty if the library is absent. Null if it refuses. The device is current.
  std::function<std::unique_ptr<runtime::FftPlan>(const runtime::FftLayout& layout)> plan = {};
};

class Gpu;

/// One maker's driver. Its constructor loads it, and throws DeviceError if that fails.
class Vendor {
 public:
  virtual ~Vendor() = default;

  virtual std::string_view name() const = 0;
  virtual std::string version() const = 0;
  virtual std::string describe(Status status) const = 0;

  virtual Status open(Unit& unit) const = 0;
  /// Makes the device this thread's current one, and undoes that: the thread may be the user's, with a device of
  /// theirs.
  virtual Status enter(const Unit& unit, Unit& outer) const = 0;
  virtual void leave(const Unit& outer) const = 0;

  /// Lets the current device reach the peer's memory directly.
  virtual Status enable_peer(const Unit& peer) const = 0;
  virtual Status copy_peer(Handle to, const Unit& to_unit, Handle from, const Unit& from_unit, std::size_t bytes,
                           Handle stream) const = 0;

  /// Such as "sm_90".
  virtual std::string architecture(int device) const = 0;
  /// These throw DeviceError if the library is missing or does not know the device.
  virtual std::unique_ptr<runtime::Compiler> compiler(const std::string& architecture) const = 0;
  virtual Blas blas(Handle stream, const std::string& architecture) const = 0;
  virtual std::unique_ptr<runtime::SolverLibrary> solvers(Handle stream, const Blas& blas) const = 0;
  /// Whether its maker supports products in a graph.
  virtual bool captures_blas() const { return false; }
  virtual BlasWithEpilogue blas_with_epilogue(const Gpu& /*gpu*/) const { return {"Weft's own kernels"}; }
  virtual FftApi fft(const Gpu& gpu) const = 0;
  /// Adds what this device has beyond `common_target`.
  virtual void describe_features(Target& /*target*/, int /*device*/) const {}

  /// Throws OutOfMemory or DeviceError, naming `call`, unless it succeeded.
  void check(Status status, std::string_view call) const;
  int attribute(int number, int device) const;

  DriverApi api{};
};

/// The device is current while this lives.
class Current {
 public:
  Current(const Vendor& vendor, const Unit& unit) : vendor_(vendor) {
    vendor.check(vendor.enter(unit, outer_), "selecting the device");
  }
  Current(const Current&) = delete;
  ~Current() { vendor_.leave(outer_); }

 private:
  const Vendor& vendor_;
  Unit outer_;
};

std::unique_ptr<runtime::Backend> create_backend(std::unique_ptr<Vendor> vendor);

/// They throw DeviceError if the library does not start.
std::unique_ptr<runtime::SolverLibrary> open_cusolver(VendorLibrary library, Handle stream);
std::unique_ptr<runtime::SolverLibrary> open_rocsolver(VendorLibrary library, Handle blas);
BlasWithEpilogue open_cublaslt(const VendorLibrary& library, const Gpu& gpu);
FftApi open_cufft(const VendorLibrary& library, const Gpu& gpu);
FftApi open_rocfft(const VendorLibrary& library, const Gpu& gpu);

/// What the GPUs of both makers have.
Target common_target(std::int64_t subgroup, std::int64_t local_bytes, std::int64_t cores);

/// CUDA C++, of which HIP changes a few words.
extern const source::Dialect dialect;

}  // namespace weft::backends::cuda
