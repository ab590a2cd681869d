// One GPU of NVIDIA's or AMD's: its memory and its stream.
#include <algorithm>
#include <cstring>
#include <set>

#include "backends/cuda/graphs.hpp"
#include "backends/cuda/uploads.hpp"
#include "backends/optional_solvers.hpp"
#include "backends/source/signature.hpp"
#include "base/scoped_value.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

// Both makers give these the same numbers.
constexpr int function_max_group = 0, function_private_bytes = 3, function_registers = 4, function_pool_bytes = 8;
constexpr std::uintptr_t extra_buffer = 1, extra_size = 2;

struct GpuProgram : runtime::Program {
  GpuProgram(const Gpu& device, const ir::Kernel& kernel)
      : gpu(device),
        signature(kernel),
        pool_bytes(gpu.api.set_function_attribute != nullptr ? static_cast<unsigned>(signature.pool_bytes) : 0) {}

  GpuProgram(const GpuProgram&) = delete;
  GpuProgram& operator=(const GpuProgram&) = delete;

  ~GpuProgram() override {
    if (module != nullptr) gpu.if_alive([&] { static_cast<void>(gpu.api.unload_module(module)); });
  }

  const Gpu& gpu;
  source::Signature signature;
  unsigned pool_bytes;
  Handle module = nullptr;
  Handle function = nullptr;
};

class GpuDriver : public runtime::Driver, public runtime::FftLibrary {
 public:
  GpuDriver(const Vendor& vendor, int device)
      : vendor_(vendor),
        api_(vendor.api),
        architecture_(vendor.architecture(device)),
        compiler_(vendor.compiler(architecture_)),
        gpu_(vendor, device) {
    vendor.check(api_.device_memory(&memory_bytes_, device), "reading the size of its memory");
    const auto attribute = [&](int number) { return vendor.attribute(number, device); };
    target_ = common_target(attribute(api_.attributes.subgroup), attribute(api_.attributes.local_bytes),
                            attribute(api_.attributes.cores));
    target_.max_group = attribute(api_.attributes.max_group);
    target_.has_watchdog = attribute(api_.attributes.watchdog) != 0;
    vendor.describe_features(target_, device);

    const Current current(vendor_, unit_);
    handover_ = gpu_.make_event();
  }

  std::string name() const override { return gpu_.name; }
  Target target() const override { return target_; }
  std::int64_t memory_bytes() const override { return static_cast<std::int64_t>(memory_bytes_); }
  const runtime::Compiler& compiler() const override { return *compiler_; }
  bool has_addresses() const override { return true; }
  void* native_queue() override { return gpu_.stream(); }

  std::shared_ptr<const void> make_current() const override { return std::make_shared<Current>(vendor_, unit_); }

  void wait_for_others() const noexcept override {
    gpu_.if_alive([&] { static_cast<void>(api_.wait_for_device()); });
  }

  runtime::Versions versions() const override {
    const Current current(vendor_, unit_);
    const std::string identity = compiler_->identity();
    solvers();
    return {{"architecture", architecture_},
            {"driver", vendor_.version()},
            {"compiler", identity.substr(0, identity.find('\n'))},
            {"fft", fft().name},
            {"matmul", blas().name},
            {"dense layers", blas_with_epilogue().name},
            {"factorisations", solvers_.name()}};
  }

  void* allocate(std::size_t bytes) override {
    const Current current(vendor_, unit_);
    Handle memory = nullptr;
    const Status status = api_.allocate(&memory, bytes);
    if (status == out_of_memory) return nullptr;
    check(status, "an allocation");
    return memory;
  }

  void release(const runtime::Block& block) noexcept override {
    gpu_.when_idle([&] { static_cast<void>(api_.free(block.handle)); });
  }

  void* allocate_pinned(std::size_t bytes) override {
    const Current current(vendor_, unit_);
    return uploads_.allocate_pinned(bytes);
  }

  void release_pinned(void* memory) noexcept override { uploads_.release_pinned(memory); }

  void copy_in(const runtime::Block& block, std::size_t offset, const void* host, std::size_t bytes) override {
    if (const runtime::FencePtr end = queue_copy_in(block, offset, host, bytes)) end->wait();
  }

  runtime::FencePtr queue_copy_in(const runtime::Block& block, std::size_t offset, const void* host,
                                  std::size_t bytes) override {
    const Current current(vendor_, unit_);
    return uploads_.queue(address(block, offset), host, bytes);
  }

  void copy_out(void* host, const runtime::Block& block, std::size_t offset, std::size_t bytes) override {
    const Current current(vendor_, unit_);
    check(api_.copy_out(host, address(block, offset), bytes, gpu_.stream()), "a copy from the device");
    check(api_.wait_for_stream(gpu_.stream()), "a kernel or a copy from the device");
  }

  runtime::FencePtr queue_copy_out(void* host, const runtime::Block& block, std::size_t offset,
                                   std::size_t bytes) override {
    if (!uploads_.is_pinned(host)) return Driver::queue_copy_out(host, block, offset, bytes);
    const Current current(vendor_, unit_);
    check(api_.copy_out(host, address(block, offset), bytes, gpu_.stream()), "a copy from the device");
    return mark();
  }

  runtime::FencePtr mark() override {
    if (!is_enabled(Feature::overlap)) return Driver::mark();
    const Current current(vendor_, unit_);
    return gpu_.fence_on(gpu_.stream());
  }

  bool copy_from_peer(const runtime::Block& to, std::size_t to_offset, Driver& other, const runtime::Block& from,
                      std::size_t from_offset, std::size_t bytes) override {
    auto* const peer = dynamic_cast<GpuDriver*>(&other);
    if (peer == nullptr || &peer->vendor_ != &vendor_) return false;
    follow(*peer);
    {
      const Current current(vendor_, unit_);
      // Without direct access the driver still copies, through the host.
      int direct = 0;
      if (peer != this && peers_.insert(peer).second &&
          api_.can_access_peer(&direct, unit_.device, peer->unit_.device) == 0 && direct != 0) {
        static_cast<void>(vendor_.enable_peer(peer->unit_));
      }
      check(vendor_.copy_peer(address(to, to_offset), unit_, address(from, from_offset), peer->unit_, bytes,
                              gpu_.stream()),
            "a copy between devices");
    }
    peer->follow(*this);  // which may now write or free its block
    return true;
  }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string& binary) override {
    const Current current(vendor_, unit_);
    auto program = std::make_unique<GpuProgram>(gpu_, kernel);
    Handle module = nullptr;
    Status status = api_.load_module(&module, binary.c_str());
    if (status == 0) {
      program->module = module;
      status = api_.find_function(&program->function, module, program->signature.entry.c_str());
    }
    if (status == 0 && program->pool_bytes > 0)
      status =
          api_.set_function_attribute(program->function, function_pool_bytes, static_cast<int>(program->pool_bytes));
    if (status == out_of_memory) check(status, "loading a kernel");
    if (status != 0) {
      check(api_.wait_for_stream(gpu_.stream()), "an earlier kernel");  // a lost device refuses everything
      fail<CompileError>("the ", vendor_.name(), " driver refused kernel ", quote(kernel.name), ": ",
                         vendor_.describe(status));
    }
    const auto attribute = [&](int number) {
      int value = 0;
      check(api_.function_attribute(&value, number, program->function), "reading a kernel's limits");
      return value;
    };
    program->max_group = attribute(function_max_group);
    program->registers = attribute(function_registers);
    program->spill_bytes =
        std::max<std::int64_t>(attribute(function_private_bytes) - ir::memory_bytes(kernel, ir::Space::private_), 0);
    program->better_group = group_by_occupancy(*program, kernel.group_items());
    return program;
  }

  void launch(const runtime::Program& erased, const runtime::Arguments& arguments) override {
    const auto& program = static_cast<const GpuProgram&>(erased);
    const source::Signature& signature = program.signature;
    const ir::GroupShape& group = signature.group;
    const std::size_t buffers = signature.slots.size();
    SmallVector<Handle, 64> packed(buffers + signature.number_bytes / sizeof(Handle));
    for (std::size_t i = 0; i < buffers; ++i) packed[i] = arguments.buffers[signature.slots[i]].handle;
    std::size_t size = packed.size() * sizeof(Handle);
    // NOLINTBEGIN(performance-no-int-to-ptr): the API's own markers
    void* extra[] = {reinterpret_cast<void*>(extra_buffer), static_cast<void*>(packed.data()),
                     reinterpret_cast<void*>(extra_size), &size, reinterpret_cast<void*>(api_.end_of_extra)};
    // NOLINTEND(performance-no-int-to-ptr)

    const Current current(vendor_, unit_);
    // CUDA limits the groups along an axis, and HIP the items.
    const source::Groups most{std::int64_t{0x7FFFFFFF} / group[0], 65535, 65535};
    signature.for_each_piece(arguments, most, [&](const source::Groups& groups, std::span<std::byte> numbers) {
      std::memcpy(static_cast<void*>(packed.data() + buffers), numbers.data(), numbers.size());
      const Status status = api_.launch(program.function, groups[0], groups[1], groups[2], group[0], group[1], group[2],
                                        program.pool_bytes, launch_stream_, nullptr, extra);
      if (status == out_of_resources || status == invalid_value) {
        fail<Unsupported>(gpu_.name, " refused to launch ", signature.entry, " in groups of ",
                          group[0] * group[1] * group[2], ": ", vendor_.describe(status),
                          "; try a smaller group, or max-registers=N in the spec");
      }
      if (status != 0) check(status, "the launch of " + signature.entry);
    });
  }

  bool has_gemm() const override {
    const Current current(vendor_, unit_);
    return blas().handle != nullptr;
  }

  bool has_gemm_epilogue() const override {
    const Current current(vendor_, unit_);
    return blas_with_epilogue().multiply != nullptr;
  }

  bool gemm(const runtime::Gemm& product) override {
    const std::optional<BlasCall> call = BlasCall::of(product);
    if (!call) return false;
    const Current current(vendor_, unit_);
    if (product.bias) {
      const void* const bias =
          address(product.bias->block, static_cast<std::size_t>(product.bias->offset * itemsize(product.result)));
      return blas_with_epilogue().multiply(*call, bias, product.rectifies, launch_stream_);
    }
    const Blas& library = blas();
    if (library.handle != nullptr && blas_stream_.value_or(gpu_.stream()) != launch_stream_) {
      if (library.set_stream(library.handle.get(), launch_stream_) != 0) return false;
      blas_stream_ = launch_stream_;
    }
    return library.multiply(*call);
  }

  runtime::SolverLibrary* solvers() const override {
    const Current current(vendor_, unit_);
    return solvers_.get([&] { return vendor_.solvers(gpu_.stream(), blas()); });
  }

  Sequences sequences() const override {
    if (api_.launch_graph == nullptr) return Sequences::none;
    return vendor_.captures_blas() ? Sequences::launches_and_products : Sequences::launches;
  }

  void run_sequence(const Hash& key, FunctionRef<void()> work) override {
    const Current current(vendor_, unit_);
    if (!graphs_) graphs_.emplace(api_, gpu_.stream(), gpu_.make_stream());
    Handle graph = graphs_->find(key, [&](Handle stream) {
      const ScopedValue redirected(launch_stream_, stream);
      work();
    });
    if (graph == nullptr) return work();
    check(api_.launch_graph(graph, gpu_.stream()), "the launch of a graph");
  }

  std::unique_ptr<runtime::FftPlan> plan_fft(const runtime::FftLayout& layout) override {
    const Current current(vendor_, unit_);
    return fft().plan ? fft().plan(layout) : nullptr;
  }

  void wait() override {
    const Current current(vendor_, unit_);
    check(api_.wait_for_stream(gpu_.stream()), "a kernel");
  }

 private:
  void check(Status status, std::string_view call) const { gpu_.check(status, call); }

  /// What is queued here from now on runs after what the other has queued so far.
  void follow(const GpuDriver& other) const {
    if (&other == this) return;
    {
      const Current current(vendor_, other.unit_);
      other.check(api_.record(other.handover_.get(), other.gpu_.stream()), "a copy between devices");
    }
    const Current current(vendor_, unit_);
    check(api_.order_after(gpu_.stream(), other.handover_.get(), 0), "a copy between devices");
  }

  /// A group's registers come in one piece, so with many of them smaller groups may fit far more items on a core.
  std::optional<std::int64_t> group_by_occupancy(const GpuProgram& program, std::int64_t items) const {
    const auto resident_items = [&](std::int64_t size) {
      int groups = 0;
      return api_.resident_groups(&groups, program.function, static_cast<int>(size), program.pool_bytes) == 0
                 ? groups * size
                 : 0;
    };
    const std::int64_t now = resident_items(items);
    for (std::int64_t size = items / 2; size >= 64; size /= 2) {
      if (4 * resident_items(size) > 5 * now) return size;
    }
    return std::nullopt;
  }

  /// A library is loaded on first use, since that is slow. If it is absent, its name is the reason.
  template <class Library, class Load>
  static const Library& loaded(std::optional<Library>& library, Load load) {
    if (library) return *library;
    try {
      return library.emplace(load());
    } catch (const DeviceError& error) {
      Library& absent = library.emplace();
      absent.name = cat("Weft's own kernels: ", error.what());
      return absent;
    }
  }
  const Blas& blas() const {
    return loaded(blas_, [&] { return vendor_.blas(gpu_.stream(), architecture_); });
  }
  const FftApi& fft() const {
    return loaded(fft_, [&] { return vendor_.fft(gpu_); });
  }
  const BlasWithEpilogue& blas_with_epilogue() const {
    return loaded(blas_with_epilogue_, [&] { return vendor_.blas_with_epilogue(gpu_); });
  }

  const Vendor& vendor_;
  const DriverApi& api_;
  std::string architecture_;
  std::unique_ptr<runtime::Compiler> compiler_;
  const Gpu gpu_;
  const Unit& unit_ = gpu_.unit;
  std::size_t memory_bytes_ = 0;
  Target target_;
  Uploads uploads_{gpu_};
  Handle launch_stream_ = gpu_.stream();  // another while a graph is captured
  std::optional<Handle> blas_stream_;     // once that has been changed
  std::optional<Graphs> graphs_;
  Owner handover_{nullptr, nullptr};
  mutable std::optional<Blas> blas_;
  mutable std::optional<BlasWithEpilogue> blas_with_epilogue_;
  mutable std::optional<FftApi> fft_;
  mutable OptionalSolvers solvers_;
  std::set<const GpuDriver*> peers_;
};

class GpuBackend : public runtime::Backend {
 public:
  explicit GpuBackend(std::unique_ptr<Vendor> vendor) : vendor_(std::move(vendor)) {}

  std::vector<runtime::FoundDevice> find_devices() override {
    const DriverApi& api = vendor_->api;
    int count = 0;
    Status status = api.init(0);
    if (status == 0) status = api.device_count(&count);
    if (status == no_device || (status == 0 && count == 0))
      fail<DeviceError>("the ", vendor_->name(), " driver finds no GPU");
    vendor_->check(status, "starting");
    std::vector<runtime::FoundDevice> found;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      vendor_->check(api.device_get(&devices_.emplace_back(), ordinal), "listing the devices");
      const bool integrated = vendor_->attribute(api.attributes.integrated, devices_.back()) != 0;
      found.push_back({integrated ? runtime::FoundDevice::native_integrated : runtime::FoundDevice::native_discrete});
    }
    return found;
  }

  std::unique_ptr<runtime::Driver> open(std::size_t index) override {
    return std::make_unique<GpuDriver>(*vendor_, devices_[index]);
  }

 private:
  std::unique_ptr<Vendor> vendor_;
  std::vector<int> devices_;
};

}  // namespace

void Vendor::check(Status status, std::string_view call) const {
  if (status == 0) return;
  if (status == out_of_memory) fail<OutOfMemory>(name(), " ran out of memory in ", call);
  if (status == shut_down) fail<DeviceError>(name(), " shuts down once main has returned; read its arrays before that");
  // An uncorrectable memory error, a bad address, a timeout, and the kinds of a kernel's crash.
  const bool lost =
      status == 214 || status == 700 || status == 702 || status == 710 || (status >= 714 && status <= 719);
  fail<DeviceError>(name(), " failed in ", call, ": ", describe(status),
                    lost ? "; the device is lost to this process, with its arrays" : "");
}

int Vendor::attribute(int number, int device) const {
  int value = 0;
  check(api.device_attribute(&value, number, device), "reading a device's limits");
  return value;
}

std::unique_ptr<runtime::Backend> create_backend(std::unique_ptr<Vendor> vendor) {
  return std::make_unique<GpuBackend>(std::move(vendor));
}

Target common_target(std::int64_t subgroup, std::int64_t local_bytes, std::int64_t cores) {
  constexpr std::int64_t parameter_bytes = 4096, buffers = 96;
  Target out;
  out.half_conversion = out.shuffles = out.atomics_64 = out.atomic_float_add = out.atomic_double_add = out.rsqrt = true;
  out.max_subgroup = subgroup;
  out.max_group = 1024;
  out.max_buffers = buffers;
  out.local_bytes = out.core_local_bytes = local_bytes;
  // HIP appends up to 256 bytes of its own to the parameters.
  out.number_bytes = parameter_bytes - 256 - 8 * buffers - std::int64_t{source::Signature::header_bytes};
  out.cores = cores;
  return out;
}

}  // namespace weft::backends::cuda
