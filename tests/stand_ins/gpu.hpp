// A GPU as CUDA and HIP both describe it. cuda.cpp and hip.cpp give it each maker's interface.
#pragma once

#include <deque>
#include <functional>

#include "simulator.hpp"

namespace stand_in {

/// Both makers give these the same numbers, which cuda.cpp and hip.cpp check.
enum Status : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  invalid_image = 200,
  not_found = 500,
  illegal_address = 700,
  out_of_resources = 701,
  capture_invalidated = 901
};

template <class T, class Value>
Status give(T* out, Value value) {
  *out = static_cast<T>(value);
  return success;
}

/// The architecture of the counting driver's GPU, or nothing if kernels are run.
inline std::string counted() { return variable("WEFT_STAND_IN_COUNTS"); }
inline bool is_counting() { return !counted().empty(); }

struct Gpu {
  int ordinal;
  std::string architecture;
  unsigned lanes;
  std::size_t local_bytes;
  std::size_t used_bytes = 0;
  bool lost = false;
  std::vector<struct Stream*> streams = {};

  static constexpr int max_group = 1024;
  /// The local memory of one of NVIDIA's cores, of which a group may ask for all but 1 KiB.
  int core_local_bytes() const { return (architecture == "sm_90" ? 228 : 164) << 10; }
  static std::size_t memory_bytes() { return std::size_t{is_counting() ? 80U : 1U} << 30; }
  static int cores() { return is_counting() ? 132 : 4; }

  /// A real one stays lost. This one comes back when the fault is lifted, so that the next test can use it.
  Status health() {
    lost = lost && fault("lose", ordinal);
    return lost ? illegal_address : success;
  }
};

/// Work that was captured. An executable graph is a copy of one.
struct Graph {
  std::vector<std::function<void()>> steps;
  /// Shared with its launches that have yet to run.
  std::shared_ptr<int> in_flight = std::make_shared<int>();
};

struct Stream {
  explicit Stream(Gpu& on) : gpu(on) { gpu.streams.push_back(this); }
  Stream(const Stream&) = delete;
  ~Stream() { std::erase(gpu.streams, this); }

  Gpu& gpu;
  std::deque<std::function<void()>> work = {};
  std::uint64_t done = 0;
  std::unique_ptr<Graph> capture = nullptr;
  bool has_had_kernels = false;

  Status push(std::function<void()> step);
  /// Runs the work until so many steps are done in all.
  Status run_until(std::uint64_t steps);
  Status synchronize();
  std::uint64_t pushed() const { return done + work.size(); }
};

/// Until all the GPU's streams are idle.
Status wait(Gpu& gpu);

Status begin_capture(Stream& stream);
Status end_capture(Stream& stream, Graph** graph);
Status launch(Stream& stream, const Graph& executable);
Status destroy(const Graph* graph);

struct Event {
  Gpu& gpu;
  Stream* stream = nullptr;
  std::uint64_t steps = 0;

  Status record(Stream& on);
  Status wait() const { return stream != nullptr ? stream->run_until(steps) : success; }
};

/// The host cannot touch the addresses that this gives.
Status allocate(Gpu& gpu, void** address, std::size_t bytes);
Status release(Gpu& gpu, void* address);
Status allocate_pinned(void** memory, std::size_t bytes);
Status release_pinned(void* memory);

Status copy_in(Stream& stream, void* to, const void* from, std::size_t bytes);
Status copy_out(Stream& stream, void* to, const void* from, std::size_t bytes);
Status copy_peer(Stream& stream, void* to, Gpu& to_gpu, const void* from, Gpu& from_gpu, std::size_t bytes);

struct Module {
  Gpu& gpu;
  std::shared_ptr<const Kernel> kernel;  // null if the driver counts
  std::shared_ptr<int> loaded = std::make_shared<int>();
  std::size_t most_pool_bytes = 0;

  bool has(std::string_view name) const { return !kernel || name == kernel->facts.name; }
  int max_group() const { return kernel ? static_cast<int>(kernel->facts.max_group) : Gpu::max_group; }
  int registers() const { return fault("crowd", gpu.ordinal) ? 168 : 32; }
  int resident_groups(int items) const { return std::min(65536 / registers(), 2048) / items; }
};

Status load(Gpu& gpu, Module** module, const void* image);
Status launch(Stream& stream, const Module& module, const Extents& groups, const Extents& group, const void* parameters,
              std::size_t bytes, std::size_t pool_bytes);

/// NVRTC's and hiprtc's.
struct Compilation {
  std::string source, log = {}, image = {};

  /// The options must name one of the GPUs after `architecture_option`, and include `exact`, which stops contraction.
  bool run(Language language, const std::array<Gpu, 2>& gpus, const std::string& architecture_option,
           const std::string& exact, const std::vector<std::string>& options);
};

/// A matrix of BLAS, in a batch.
struct Matrix {
  const void* address;
  int leading;
  long long stride;
  bool transposed = false;
};

enum class Element : std::uint8_t { f16, bf16, f32, f64, c64, c128 };

/// What may follow a product.
struct Ending {
  Element type;                // of c and of the bias
  const void* bias = nullptr;  // for each row
  bool rectifies = false;
};

/// c = alpha a b + beta c. For factors of 16 bits, alpha and beta are f32.
Status gemm(Stream& stream, Element type, int m, int n, int k, const void* alpha, Matrix a, Matrix b, const void* beta,
            Matrix c, int batch, Ending ending);

/// An argument of a LAPACK routine.
struct Argument {
  Argument(int value) : number(value) {}
  Argument(char letter) : number(letter) {}
  /// So many bytes of the device's. With no address, a work array on the host.
  Argument(const void* at, long long size) : address(at), bytes(size) {}

  int number = 0;
  const void* address = nullptr;
  long long bytes = -1;
};

/// A work array and its length that are enough for any routine here.
inline constexpr int work_length = 100'000;
inline const Argument work_array{nullptr, 16LL * work_length};

/// Has the system's LAPACK do the work of a vendor's library. Without `info` a failure goes unreported.
Status lapack(Stream& stream, const std::string& routine, std::vector<Argument> arguments, const int* info);

// The routines that both vendors have. `letter` is LAPACK's for the type.
Status potrf(Stream& stream, char letter, int n, void* a, int lda, int* info);
Status getrf(Stream& stream, char letter, int m, int n, void* a, int lda, int* pivots, int* info);
Status geqrf(Stream& stream, char letter, int m, int n, void* a, int lda, void* tau, int* info);
Status orgqr(Stream& stream, char letter, int m, int n, int k, void* a, int lda, const void* tau, int* info);
Status gesvd(Stream& stream, char letter, std::array<char, 2> jobs, int m, int n, Matrix a, void* s, Matrix u,
             Matrix vh, int* info);
Status syevd(Stream& stream, char letter, bool vectors, int n, void* a, int lda, void* values, int* info);

/// The steps count elements: one for each axis of a transform, and then from one transform to the next.
struct Lines {
  void* address;
  std::vector<long long> steps;
  long long distance;
};

struct Transform {
  Element type;
  std::vector<long long> extents;  // the innermost first
  long long batch;
  int sign;  // of the exponents
  bool spoils_input = false;
};

/// Direct sums. Real lines give half of the frequencies. It scribbles on the work area.
Status fft(Stream& stream, const Transform& transform, const Lines& in, const Lines& out, void* work_area,
           std::size_t work_bytes);

}  // namespace stand_in
