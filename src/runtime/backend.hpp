// What a back end provides. None of it knows an array operation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.hpp"
#include "base/hash.hpp"
#include "base/mutex.hpp"
#include "ir/ir.hpp"
#include "passes/target.hpp"
#include "runtime/solver_library.hpp"

namespace weft::runtime {

/// A piece of a device's memory.
struct Block {
  void* handle = nullptr;  // the driver's own name for it
  std::size_t bytes = 0;
};

/// Everything that varies between launches of one program.
struct Arguments {
  std::array<std::int64_t, 3> groups;  // along each axis, at least 1
  std::span<const Block> buffers;      // by slot; a kernel may use fewer
  std::span<const std::byte> numbers;  // a multiple of 8 bytes
  /// About how many simple operations the launch does in all, so that a CPU can keep a small one on one thread.
  std::int64_t work;
};

/// What a device's compiler says of a kernel, where it tells.
struct Resources {
  std::optional<int> registers;
  std::optional<std::int64_t> spill_bytes;
  /// The largest group that the driver will run it in, where that may be less than the device's largest.
  std::optional<std::int64_t> max_group;
  /// A smaller group in which a GPU would keep many more items in flight.
  std::optional<std::int64_t> better_group;
};

/// A kernel that is ready to run on one driver. Any thread may destroy it, once its launches have ended.
class Program : public Resources {
 public:
  virtual ~Program() = default;
};

/// c = alpha a b + beta c for each of `batch` sets of matrices, where a is [m, k] and b is [k, n]. All extents are
/// positive, and c overlaps neither. With beta 0 it is not read.
struct Gemm {
  /// The offset and the strides count elements.
  struct Matrices {
    Block block;
    std::int64_t offset, batch_stride, row_stride, column_stride;
  };
  DType type;    // of a and b
  DType result;  // of c: the same, or f32 if they are f16 or bf16
  std::int64_t batch, m, n, k;
  Matrices a, b, c;
  std::array<double, 2> alpha, beta;  // real and imaginary parts
  /// For a driver that `has_gemm_epilogue`, and one matrix: a dense row of c's type that is added to each of c's.
  std::optional<Matrices> bias = {};
  bool rectifies = false;  // after the bias, as `nn::relu` does
};

/// A point in a device's work. Any thread may use it, with no lock.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual void wait() const = 0;
};
/// Null stands for work that has ended.
using FencePtr = std::shared_ptr<const Fence>;

/// Names and versions of the software behind a device, for people to read.
using Versions = std::vector<std::pair<std::string, std::string>>;

/// Turns lowered kernels into a device's binaries. Any thread may call it.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// The target, options and versions: all that decides a binary, beside the source.
  virtual std::string identity() const = 0;

  /// What the device's compiler is given.
  virtual std::string source(const ir::Kernel& kernel) const = 0;

  /// Throws CompileError with the compiler's log.
  virtual std::string compile(const ir::Kernel& kernel, const std::string& source) const = 0;

  /// The machine code as text, or "" if the compiler will not show it.
  virtual std::string assembly(const ir::Kernel& /*kernel*/, const std::string& /*source*/) const { return ""; }

  /// Compiles, and gives what can be known of the kernel without a device to load it on.
  virtual Resources measure(const ir::Kernel& /*kernel*/, const std::string& /*source*/) const { return {}; }
};

/// One physical device, with one queue that runs in order. The runtime holds `Hardware::mutex` around every call but
/// `load`, `interpret`, `make_current`, `wait_for_others` and those that only describe the device.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::string name() const = 0;
  virtual Target target() const = 0;
  virtual std::int64_t memory_bytes() const = 0;
  virtual const Compiler& compiler() const = 0;

  /// Whether a block's handle is a pointer that the host may use.
  virtual bool is_host() const { return false; }
  /// Whether threads of different seats may launch, copy and wait at once, each with only its share of the lock.
  virtual bool serves_shares() const { return false; }
  /// Whether it is an address, to which bytes may be added, and not the name of an object.
  virtual bool has_addresses() const { return is_host(); }

  /// Null if there is not enough memory. `bytes` is a positive multiple of 64.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Queued work may still be using the block.
  virtual void release(const Block& block) noexcept = 0;

  /// Both come after all queued work, and return once the host's memory may be used again.
  virtual void copy_in(const Block& block, std::size_t offset, const void* host, std::size_t bytes) = 0;
  virtual void copy_out(void* host, const Block& block, std::size_t offset, std::size_t bytes) = 0;

  /// Makes a program of what `compile` gave, now or in another process. Throws CompileError if it is refused.
  virtual std::unique_ptr<Program> load(const ir::Kernel& kernel, const std::string& binary) = 0;
  virtual void launch(const Program& program, const Arguments& arguments) = 0;
  virtual void wait() = 0;

  // What only some drivers have.

  virtual Versions versions() const { return {}; }

  /// The most that it promises to allocate in one block.
  virtual std::int64_t block_bytes() const { return memory_bytes(); }

  /// A slow program that needs no compiler, for when there is none left. Null if the device cannot run one.
  virtual std::unique_ptr<Program> interpret(const ir::Kernel& /*kernel*/) { return nullptr; }

  /// A CUstream, hipStream_t, cl_command_queue or id<MTLCommandQueue>, which has been handed all work so far.
  virtual void* native_queue() { return nullptr; }

  /// Makes the device this thread's current one for other code, until the result is let go of.
  virtual std::shared_ptr<const void> make_current() const { return nullptr; }

  /// Waits for what other code has queued on the device, on any queue, where the driver can.
  virtual void wait_for_others() const noexcept {}

  /// Page-locked host memory, which copies reach at full speed. Null if the driver has none to give.
  virtual void* allocate_pinned(std::size_t /*bytes*/) { return nullptr; }
  virtual void release_pinned(void* /*memory*/) noexcept {}

  /// The end of the work that has been queued.
  virtual FencePtr mark() {
    wait();
    return nullptr;
  }
  /// As `copy_in` and `copy_out`, but pinned memory of this driver's may be in use until the fence.
  virtual FencePtr queue_copy_in(const Block& block, std::size_t offset, const void* host, std::size_t bytes) {
    copy_in(block, offset, host, bytes);
    return nullptr;
  }
  virtual FencePtr queue_copy_out(void* host, const Block& block, std::size_t offset, std::size_t bytes) {
    copy_out(host, block, offset, bytes);
    return nullptr;
  }

  /// Queues a copy from a block of this driver's or of another's, in order with both queues, unless it must go through
  /// the host. The caller holds both locks.
  virtual bool copy_from_peer(const Block& /*to*/, std::size_t /*to_offset*/, Driver& /*peer*/, const Block& /*from*/,
                              std::size_t /*from_offset*/, std::size_t /*bytes*/) {
    return false;
  }

  /// Whether a vendor's library of products is at hand.
  virtual bool has_gemm() const { return false; }
  virtual bool has_gemm_epilogue() const { return false; }
  /// Queues the product on it, unless it does not take the type or the layout.
  virtual bool gemm(const Gemm& /*product*/) { return false; }

  /// Its library of factorisations, which the first call loads. Null if there is none.
  virtual SolverLibrary* solvers() const { return nullptr; }

  /// What it queues at less cost as one sequence than one by one.
  enum class Sequences : std::uint8_t { none, launches, launches_and_products };
  virtual Sequences sequences() const { return Sequences::none; }
  /// Queues what `work` queues, which is nothing but what `sequences` allows. Work of one key is always the same, on
  /// the same blocks, so the driver may repeat what it has kept instead of calling it.
  virtual void run_sequence(const Hash& /*key*/, FunctionRef<void()> work) { work(); }

  /// Whether it was opened before a fork of which this process is the child. A vendor's driver does not survive that.
  bool is_lost() const { return opened_after_forks_ != fork_count() && !is_host(); }

 private:
  int opened_after_forks_ = fork_count();
};

/// A device that a back end has found, and not yet opened.
struct FoundDevice {
  /// GPUs through OpenCL, and through their maker's own interface.
  enum Preference : std::int64_t { portable_integrated = 1, native_integrated, portable_discrete, native_discrete };

  /// How good a default it is: the highest wins. 0 for one that must never be the default.
  std::int64_t preference = 0;
};

/// A family of devices. It is asked for them once, when one is first wanted.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Throws DeviceError, with the reason, if the back end is unavailable.
  virtual std::vector<FoundDevice> find_devices() = 0;
  virtual std::unique_ptr<Driver> open(std::size_t index) = 0;
};

/// A kind of device, for which kernels can be compiled with none present.
struct Architecture {
  Target target;
  std::unique_ptr<Compiler> compiler;
};

struct BackendEntry {
  std::string_view name;
  bool numbered;  // "opencl:0", but "cpu"
  std::unique_ptr<Backend> (*create)();
  /// Takes "sm_90" of "cuda:sm_90". Throws DeviceError if that names no architecture.
  Architecture (*architecture)(std::string_view name) = nullptr;
  /// For one that is slow to load: whether it could have a better default than a device of this preference.
  bool (*may_improve_on)(std::int64_t preference) = nullptr;
};

/// Every back end of this build, "cpu" first. Defined in backends/backends.cpp.
std::span<const BackendEntry> backend_table();

}  // namespace weft::runtime
