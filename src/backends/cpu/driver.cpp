// The cpu device.
#include <algorithm>
#include <typeinfo>
#include <weft/process.hpp>

#include "backends/backends.hpp"
#include "backends/cpu/compiler.hpp"
#include "backends/cpu/lapack.hpp"
#include "backends/cpu/thread_pool.hpp"
#include "backends/host_driver.hpp"
#include "backends/optional_solvers.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends {
namespace {

using cpu::Processor;

struct CpuProgram : runtime::Program {
  explicit CpuProgram(const std::string& binary) : linked(binary) {}
  cpu::Linked linked;
};

/// The host's processor, or the lesser kind of it that WEFT_CPU names.
Processor chosen_processor() {
  const WeftLlvmMachine& machine = cpu::llvm()->host;
  Processor host{machine.triple, machine.cpu, machine.features};
  if (settings().cpu_model.empty()) return host;
  Processor lesser = Processor::named(settings().cpu_model);
  std::istringstream features(lesser.features);
  for (std::string feature; std::getline(features, feature, ',');) {
    if (!host.has(feature.substr(1)))
      fail<DeviceError>("WEFT_CPU is ", lesser.model, ", but this processor lacks ", feature.substr(1));
  }
  lesser.triple = host.triple;
  return lesser;
}

class CpuDriver : public HostDriver {
 public:
  CpuDriver() : processor_(chosen_processor()), compiler_(processor_), pool_(cpu_threads()) {}
  CpuDriver(const CpuDriver&) = delete;
  CpuDriver& operator=(const CpuDriver&) = delete;
  ~CpuDriver() override {
    for (const runtime::Block& each : scratch_) os::release(each.handle, each.bytes);
  }

  bool serves_shares() const override { return true; }

  std::string name() const override {
    return cat(processor_.model, ", ", pool_.size(), pool_.size() == 1 ? " thread" : " threads");
  }
  Target target() const override { return processor_.target(pool_.size()); }
  const runtime::Compiler& compiler() const override { return compiler_; }
  runtime::Versions versions() const override {
    solvers();
    return {{"LLVM", cpu::llvm()->version}, {"spectra", solvers_.name()}};
  }
  runtime::SolverLibrary* solvers() const override {
    return solvers_.get([&] { return cpu::open_lapack(pool_.size()); });
  }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& /*kernel*/, const std::string& binary) override {
    return std::make_unique<CpuProgram>(binary);
  }

  void launch(const runtime::Program& program, const runtime::Arguments& arguments) override {
    if (typeid(program) != typeid(CpuProgram)) {
      static_cast<const Interpreter&>(program).run(arguments);
      return;
    }
    const cpu::Entry& entry = static_cast<const CpuProgram&>(program).linked.entry();
    const auto [width, height, depth] = arguments.groups;
    const std::int64_t count = width * height * depth;
    // Handing a thread its share takes as long as a vector unit needs for about this many operations, if the two cores
    // share no cache.
    constexpr std::int64_t work_per_thread = 1 << 18;
    const auto threads =
        static_cast<int>(std::min<std::int64_t>({pool_.size(), count, arguments.work / work_per_thread}));
    std::unique_lock turn(pool_mutex_, std::defer_lock);
    if (threads > 1) turn.lock();
    std::byte* const scratch = entry.scratch_bytes == 0
                                   ? nullptr
                                   : reserve(scratch_[threads > 1 ? seat_count : own_seat()],
                                             static_cast<std::size_t>(entry.scratch_bytes * std::max(threads, 1)));
    const runtime::Block* const buffers = arguments.buffers.data();
    const std::byte* const numbers = arguments.numbers.data();
    // It holds copies, so that another core finds them in one cache line.
    const auto run = [&entry, buffers, numbers, scratch, w = width, h = height](int thread, std::int64_t begin,
                                                                                std::int64_t end) {
      while (begin < end) {
        const std::int64_t row = begin < w ? 0 : begin / w, x = begin - row * w, layer = row < h ? 0 : row / h;
        const std::int64_t groups = entry.has_rows != 0 ? end - begin : std::min(end - begin, w - x);
        entry.run(buffers, numbers, scratch + thread * entry.scratch_bytes, x, row - layer * h, layer, groups, w, h);
        begin += groups;
      }
    };
    if (threads <= 1) return run(0, 0, count);
    // Taking a piece may move a cache line from another core, so a short launch has few.
    pool_.run(count, threads, run, std::min(arguments.work / threads / work_per_thread, cpu::ThreadPool::most_pieces));
  }

 private:
  static std::byte* reserve(runtime::Block& scratch, std::size_t bytes) {
    if (bytes > scratch.bytes) {
      // Past a small size, whole huge pages: packed panels then spread evenly over the cache's sets.
      const std::size_t size =
          bytes > (128 << 10) ? static_cast<std::size_t>(round_up(static_cast<std::int64_t>(bytes), 2 << 20)) : bytes;
      void* const larger = os::allocate(size);
      if (larger == nullptr) fail<OutOfMemory>("cannot allocate ", size, " bytes of local and private memory on cpu");
      os::release(scratch.handle, scratch.bytes);
      scratch = {larger, size};
    }
    return static_cast<std::byte*>(scratch.handle);
  }

  Processor processor_;
  cpu::LlvmCompiler compiler_;
  cpu::ThreadPool pool_;
  std::mutex pool_mutex_;
  mutable OptionalSolvers solvers_;
  /// For each seat's launches on its own thread, and last for the pool's.
  std::array<runtime::Block, seat_count + 1> scratch_;
};

}  // namespace

std::unique_ptr<runtime::Driver> open_cpu() {
  if (cpu::llvm() == nullptr) return open_interpreter(cat("the interpreter, for want of LLVM: ", cpu::llvm_absence()));
  return std::make_unique<CpuDriver>();
}

runtime::Architecture cpu_architecture(std::string_view name) {
  const Processor processor = Processor::named(name);
  return {processor.target(1), std::make_unique<cpu::LlvmCompiler>(processor)};
}

}  // namespace weft::backends
