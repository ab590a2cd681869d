// One OpenCL device: its memory and its queue.
#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "backends/opencl/compiler.hpp"
#include "backends/source/signature.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "runtime/compiler_call.hpp"

namespace weft::backends::opencl {
namespace {

/// A driver's threads may be compiling or running kernels while `exit` destroys that driver's globals. A thread's own
/// objects are destroyed before any global, so each thread that launches has one that waits for the queues.
class ExitGuard {
 public:
  static void watch(cl_command_queue queue) {
    runtime::before_exit(finish);  // for the work of threads that outlive `main`
    const std::lock_guard lock(state().mutex);
    state().queues.push_back(queue);
  }

  static void arm() { thread_local const ExitGuard guard; }

  ~ExitGuard() { finish(); }

 private:
  struct State {
    std::mutex mutex;
    std::vector<cl_command_queue> queues;
    int process = os::process_id();
  };

  static State& state() {
    static auto* const once = new State();
    return *once;
  }

  static void finish() {
    if (state().process != os::process_id()) return;  // a forked child has none of the driver's threads
    const std::lock_guard lock(state().mutex);
    try {
      // A driver may keep objects for each thread, and those of one that is ending may be gone already.
      os::start_thread([] {
        for (cl_command_queue queue : state().queues) cl().Finish(queue);
      }).join();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell of a failure
    }
  }
};

struct OpenClProgram : runtime::Program {
  explicit OpenClProgram(const ir::Kernel& kernel) : signature(kernel, true) {}

  source::Signature signature;
  Module module;
  Function function;
};

Context create_context(const DeviceInfo& device) {
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(device.platform), 0};
  cl_int status = CL_SUCCESS;
  Context context(cl().CreateContext(properties, 1, &device.id, nullptr, nullptr, &status));
  if (status != CL_SUCCESS) fail<DeviceError>("cannot open ", device.name, " through OpenCL: ", describe(status));
  return context;
}

class OpenClDriver : public runtime::Driver {
 public:
  explicit OpenClDriver(const DeviceInfo& device)
      : device_(device),
        target_(device.target()),
        memory_bytes_(static_cast<std::int64_t>(device.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE))),
        context_(create_context(device)),
        compiler_(device, context_.get()) {
    cl_int status = CL_SUCCESS;
    queue_.reset(cl().CreateCommandQueue(context_.get(), device.id, 0, &status));
    if (status != CL_SUCCESS) fail<DeviceError>("cannot open ", device.name, " through OpenCL: ", describe(status));
    ExitGuard::watch(queue_.get());
  }

  std::string name() const override { return device_.name; }
  Target target() const override { return target_; }
  std::int64_t memory_bytes() const override { return memory_bytes_; }
  std::int64_t block_bytes() const override {
    return static_cast<std::int64_t>(device_.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  }
  const runtime::Compiler& compiler() const override { return compiler_; }
  void* native_queue() override { return queue_.get(); }

  runtime::Versions versions() const override {
    return {{"platform", device_.platform_name},
            {"driver", device_.text(CL_DRIVER_VERSION)},
            {"standard", device_.text(CL_DEVICE_VERSION)}};
  }

  void* allocate(std::size_t bytes) override {
    cl_int status = CL_SUCCESS;
    Memory memory(cl().CreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status));
    if (status == CL_SUCCESS && !device_.runs_on_cpu) {
      // A driver may find the memory only at its first use, and that would be too late to free the cache and try again.
      static constexpr char zero = 0;
      status = cl().EnqueueWriteBuffer(queue_.get(), memory.get(), CL_FALSE, 0, 1, &zero, 0, nullptr, nullptr);
      busy_ = true;
    }
    if (is_out_of_memory(status) || status == CL_OUT_OF_RESOURCES || status == CL_INVALID_BUFFER_SIZE) return nullptr;
    check(status, "an allocation");
    return memory.release();
  }

  /// Waits first, so that the memory really is free. A failure shows in the next call that can report it.
  void release(const runtime::Block& block) noexcept override {
    if (busy_) busy_ = cl().Finish(queue_.get()) != CL_SUCCESS;
    cl().ReleaseMemObject(static_cast<cl_mem>(block.handle));
  }

  void copy_in(const runtime::Block& block, std::size_t offset, const void* host, std::size_t bytes) override {
    check(cl().EnqueueWriteBuffer(queue_.get(), static_cast<cl_mem>(block.handle), CL_TRUE, offset, bytes, host, 0,
                                  nullptr, nullptr),
          "a copy to the device");
  }

  void copy_out(void* host, const runtime::Block& block, std::size_t offset, std::size_t bytes) override {
    check(cl().EnqueueReadBuffer(queue_.get(), static_cast<cl_mem>(block.handle), CL_TRUE, offset, bytes, host, 0,
                                 nullptr, nullptr),
          "a copy from the device");
    busy_ = false;
  }

  bool copy_from_peer(const runtime::Block& to, std::size_t to_offset, Driver& peer, const runtime::Block& from,
                      std::size_t from_offset, std::size_t bytes) override {
    if (&peer != this) return false;
    enqueue([&](cl_event* event) {
      check(cl().EnqueueCopyBuffer(queue_.get(), static_cast<cl_mem>(from.handle), static_cast<cl_mem>(to.handle),
                                   from_offset, to_offset, bytes, 0, nullptr, event),
            "a copy on the device");
    });
    return true;
  }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string& binary) override {
    auto program = std::make_unique<OpenClProgram>(kernel);
    program->module = compiler_.load(kernel, binary);
    cl_int status = CL_SUCCESS;
    program->function.reset(cl().CreateKernel(program->module.get(), program->signature.entry.c_str(), &status));
    if (status != CL_SUCCESS) {
      fail<CompileError>("the OpenCL driver refused kernel ", quote(kernel.name), ": ", describe(status));
    }
    std::size_t group = 0;
    check(cl().GetKernelWorkGroupInfo(program->function.get(), device_.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof group,
                                      &group, nullptr),
          "clGetKernelWorkGroupInfo");
    // NVIDIA's driver answers 256 for every kernel and llvmpipe 32, and both run the group that they compiled for.
    if (!device_.runs_on_cpu && !device_.has("cl_nv_device_attribute_query")) {
      program->max_group = std::min(static_cast<std::int64_t>(group), target_.max_group);
    }
    return program;
  }

  void launch(const runtime::Program& erased, const runtime::Arguments& arguments) override {
    const auto& program = static_cast<const OpenClProgram&>(erased);
    const source::Signature& signature = program.signature;
    cl_uint position = 0;
    const auto set = [&](std::size_t bytes, const void* value) {
      check(cl().SetKernelArg(program.function.get(), position, bytes, value), "clSetKernelArg");
    };
    for (; position < signature.slots.size(); ++position) {
      set(sizeof(cl_mem), static_cast<const void*>(&arguments.buffers[signature.slots[position]].handle));
    }
    // OpenCL states no limit on a grid, but drivers have their hardware's.
    const source::Groups most{(std::int64_t{1} << 30) / signature.group[0], 65535, 65535};
    signature.for_each_piece(arguments, most, [&](const source::Groups& groups, std::span<std::byte> numbers) {
      Memory spilled;
      if (numbers.size() > dialect.most_number_bytes) {
        cl_int status = CL_SUCCESS;
        cl_mem memory = cl().CreateBuffer(context_.get(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, numbers.size(),
                                          numbers.data(), &status);
        spilled.reset(memory);
        check(status, "clCreateBuffer");
        set(sizeof(cl_mem), static_cast<const void*>(&memory));
      } else {
        set(numbers.size(), numbers.data());
      }
      dispatch(program, groups);
    });
  }

  void wait() override {
    check(cl().Finish(queue_.get()), "a kernel");
    busy_ = false;
  }

 private:
  void dispatch(const OpenClProgram& program, const source::Groups& groups) {
    std::array<std::size_t, 3> local{}, global{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      local[axis] = static_cast<std::size_t>(program.signature.group[axis]);
      global[axis] = local[axis] * static_cast<std::size_t>(groups[axis]);
    }
    enqueue([&](cl_event* event) {
      const cl_int status = cl().EnqueueNDRangeKernel(queue_.get(), program.function.get(), 3, nullptr, global.data(),
                                                      local.data(), 0, nullptr, event);
      if (status != CL_SUCCESS) check(status, "the launch of " + program.signature.entry);
    });
  }

  /// Drivers queue without bound. So every so many commands one is marked, and the mark before it is waited for.
  void enqueue(FunctionRef<void(cl_event*)> command) {
    constexpr std::uint64_t commands_per_mark = 128;
    ExitGuard::arm();
    const bool marks = ++commands_ % commands_per_mark == 0;
    cl_event event = nullptr;
    command(marks ? &event : nullptr);
    busy_ = true;
    const Event earlier = marks ? std::exchange(mark_, Event(event)) : nullptr;
    check(cl().Flush(queue_.get()), "clFlush");
    if (cl_event waited = earlier.get()) check(cl().WaitForEvents(1, &waited), "a kernel");
  }

  DeviceInfo device_;
  Target target_;
  std::int64_t memory_bytes_;
  Context context_;
  Compiler compiler_;
  Queue queue_;
  Event mark_;
  std::uint64_t commands_ = 0;
  bool busy_ = false;
};

}  // namespace

std::unique_ptr<runtime::Driver> open_driver(const DeviceInfo& device) {
  return std::make_unique<OpenClDriver>(device);
}

}  // namespace weft::backends::opencl
