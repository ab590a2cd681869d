// One GPU of NVIDIA's or AMD's: its memory and its stream.
#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "backends/cuda/graphs.hpp"
#include "backends/cuda/vendor.hpp"
#include "backends/optional_solvers.hpp"
#include "backends/source/signature.hpp"
#include "base/scoped_value.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

// Both makers give these the same numbers.
constexpr Status invalid_value = 1, out_of_memory = 2, shut_down = 4, no_device = 100, out_of_resources = 701;
constexpr unsigned non_blocking_stream = 1, untimed_event = 2, portable_memory = 1;
constexpr int function_max_group = 0, function_private_bytes = 3, function_registers = 4;
constexpr std::uintptr_t extra_buffer = 1, extra_size = 2;

struct GpuProgram : runtime::Program {
  GpuProgram(const Vendor& maker, const Unit& device, const ir::Kernel& kernel)
      : vendor(maker), unit(device), signature(kernel) {}

  GpuProgram(const GpuProgram&) = delete;
  GpuProgram& operator=(const GpuProgram&) = delete;

  /// A failure means that the device is lost, and the module with it.
  ~GpuProgram() override {
    Unit outer;
    if (module == nullptr || vendor.enter(unit, outer) != 0) return;
    static_cast<void>(vendor.api.unload_module(module));
    vendor.leave(outer);
  }

  const Vendor& vendor;
  const Unit& unit;

  source::Signature signature;
  Handle module = nullptr;
  Handle function = nullptr;
};

Handle address(const runtime::Block& block, std::size_t offset) {
  return static_cast<std::byte*>(block.handle) + offset;
}

class GpuDriver : public runtime::Driver, public runtime::FftLibrary {
 public:
  GpuDriver(const Vendor& vendor, int device)
      : vendor_(vendor),
        api_(vendor.api),
        unit_{device},
        architecture_(vendor.architecture(device)),
        compiler_(vendor.compiler(architecture_)) {
    std::array<char, 256> name{};
    vendor.check(api_.device_name(name.data(), name.size() - 1, device), "reading the device's name");
    name_ = name.data();
    vendor.check(api_.device_memory(&memory_bytes_, device), "reading the size of its memory");
    const auto attribute = [&](int number) { return vendor.attribute(number, device); };
    target_ = common_target(attribute(api_.attributes.subgroup), attribute(api_.attributes.local_bytes),
                            attribute(api_.attributes.cores));
    target_.max_group = attribute(api_.attributes.max_group);
    target_.has_watchdog = attribute(api_.attributes.watchdog) != 0;

    vendor.check(vendor.open(unit_), "opening the device");
    const Current current(vendor_, unit_);
    stream_ = make_stream();
    launch_stream_ = stream_.get();
    handover_ = make_event();
  }

  std::string name() const override { return name_; }
  Target target() const override { return target_; }
  std::int64_t memory_bytes() const override { return static_cast<std::int64_t>(memory_bytes_); }
  const runtime::Compiler& compiler() const override { return *compiler_; }
  bool has_addresses() const override { return true; }
  void* native_queue() override { return stream_.get(); }

  std::shared_ptr<const void> make_current() const override { return std::make_shared<Current>(vendor_, unit_); }

  /// A failure means that the device is lost, or the driver shut down, and all work with it.
  void wait_for_others() const noexcept override {
    Unit outer;
    if (vendor_.enter(unit_, outer) != 0) return;
    static_cast<void>(api_.wait_for_device());
    vendor_.leave(outer);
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

  void release(const runtime::Block& block) noexcept override { free_when_idle(api_.free, block.handle); }

  void* allocate_pinned(std::size_t bytes) override {
    const Current current(vendor_, unit_);
    void* memory = nullptr;
    if (api_.allocate_host(&memory, bytes, portable_memory) != 0) return nullptr;
    pinned_[static_cast<const std::byte*>(memory)] = bytes;
    return memory;
  }

  void release_pinned(void* memory) noexcept override {
    pinned_.erase(static_cast<const std::byte*>(memory));
    free_when_idle(api_.free_host, memory);
  }

  /// Ordinary memory goes through a ring of pinned pieces, so the host neither waits for the queue nor for the bus.
  void copy_in(const runtime::Block& block, std::size_t offset, const void* host, std::size_t bytes) override {
    const auto* const from = static_cast<const std::byte*>(host);
    const Current current(vendor_, unit_);
    if ((bytes > piece_bytes && is_pinned(from)) || !has_staging()) {
      check(api_.copy_in(address(block, offset), host, bytes, stream_.get()), "a copy to the device");
      check(api_.wait_for_stream(stream_.get()), "a kernel or a copy to the device");
      return;
    }
    for (std::size_t done = 0; done < bytes; done += piece_bytes) {
      const std::size_t size = std::min(piece_bytes, bytes - done), piece = pieces_used_++ % piece_count;
      std::byte* const staged = staging_ + piece * piece_bytes;
      check(api_.wait_for_event(piece_sent_[piece].get()), "a kernel or a copy to the device");
      std::memcpy(staged, from + done, size);
      check(api_.copy_in(address(block, offset + done), staged, size, stream_.get()), "a copy to the device");
      check(api_.record(piece_sent_[piece].get(), stream_.get()), "a copy to the device");
    }
  }

  void copy_out(void* host, const runtime::Block& block, std::size_t offset, std::size_t bytes) override {
    const Current current(vendor_, unit_);
    check(api_.copy_out(host, address(block, offset), bytes, stream_.get()), "a copy from the device");
    check(api_.wait_for_stream(stream_.get()), "a kernel or a copy from the device");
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
                              stream_.get()),
            "a copy between devices");
    }
    peer->follow(*this);  // which may now write or free its block
    return true;
  }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string& binary) override {
    const Current current(vendor_, unit_);
    auto program = std::make_unique<GpuProgram>(vendor_, unit_, kernel);
    Handle module = nullptr;
    Status status = api_.load_module(&module, binary.c_str());
    if (status == 0) {
      program->module = module;
      status = api_.find_function(&program->function, module, program->signature.entry.c_str());
    }
    if (status == out_of_memory) check(status, "loading a kernel");
    if (status != 0) {
      check(api_.wait_for_stream(stream_.get()), "an earlier kernel");  // a lost device refuses everything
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
    program->better_group = group_by_occupancy(program->function, kernel.group_items());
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
                                        0, launch_stream_, nullptr, extra);
      if (status == out_of_resources || status == invalid_value) {
        fail<Unsupported>(name_, " refused to launch ", signature.entry, " in groups of ",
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

  bool gemm(const runtime::Gemm& product) override {
    if (!is_inexact(product.type)) return false;
    const Current current(vendor_, unit_);
    const Blas& library = blas();
    if (library.handle != nullptr && blas_stream_.value_or(stream_.get()) != launch_stream_) {
      if (library.set_stream(library.handle.get(), launch_stream_) != 0) return false;
      blas_stream_ = launch_stream_;
    }
    return library.multiply(product);
  }

  runtime::SolverLibrary* solvers() const override {
    const Current current(vendor_, unit_);
    return solvers_.get([&] { return vendor_.solvers(stream_.get(), blas()); });
  }

  Sequences sequences() const override {
    if (api_.launch_graph == nullptr) return Sequences::none;
    return vendor_.captures_blas() ? Sequences::launches_and_products : Sequences::launches;
  }

  void run_sequence(const Hash& key, FunctionRef<void()> work) override {
    const Current current(vendor_, unit_);
    if (!graphs_) graphs_.emplace(api_, stream_.get(), make_stream());
    Handle graph = graphs_->find(key, [&](Handle stream) {
      const ScopedValue redirected(launch_stream_, stream);
      work();
    });
    if (graph == nullptr) return work();
    check(api_.launch_graph(graph, stream_.get()), "the launch of a graph");
  }

  std::unique_ptr<runtime::FftPlan> plan_fft(const runtime::FftLayout& layout) override {
    const Current current(vendor_, unit_);
    return fft().plan(vendor_, unit_, stream_.get(), layout);
  }

  void wait() override {
    const Current current(vendor_, unit_);
    check(api_.wait_for_stream(stream_.get()), "a kernel");
  }

 private:
  static constexpr std::size_t piece_bytes = 1 << 20, piece_count = 16;

  void check(Status status, std::string_view call) const {
    if (status != 0) vendor_.check(status, cat(call, " on device ", unit_.device, " (", name_, ')'));
  }

  Owner make_stream() const {
    Handle stream = nullptr;
    check(api_.create_stream(&stream, non_blocking_stream), "making a stream");
    return {stream, api_.destroy_stream};
  }

  Owner make_event() const {
    Handle event = nullptr;
    check(api_.create_event(&event, untimed_event), "making an event");
    return {event, api_.destroy_event};
  }

  /// A failure means that the device is lost, or the driver shut down, and the memory with it.
  void free_when_idle(Status (*free)(Handle), Handle memory) const noexcept {
    Unit outer;
    if (vendor_.enter(unit_, outer) != 0) return;
    if (api_.wait_for_stream(stream_.get()) == 0) static_cast<void>(free(memory));
    vendor_.leave(outer);
  }

  /// What is queued here from now on runs after what the other has queued so far.
  void follow(const GpuDriver& other) const {
    if (&other == this) return;
    {
      const Current current(vendor_, other.unit_);
      other.check(api_.record(other.handover_.get(), other.stream_.get()), "a copy between devices");
    }
    const Current current(vendor_, unit_);
    check(api_.order_after(stream_.get(), other.handover_.get(), 0), "a copy between devices");
  }

  bool is_pinned(const std::byte* host) const {
    const auto after = pinned_.upper_bound(host);
    return after != pinned_.begin() && host < std::prev(after)->first + std::prev(after)->second;
  }

  bool has_staging() {
    while (piece_sent_.size() < piece_count) piece_sent_.push_back(make_event());
    if (staging_ == nullptr) staging_ = static_cast<std::byte*>(allocate_pinned(piece_count * piece_bytes));
    return staging_ != nullptr;
  }

  /// A group's registers come in one piece, so with many of them smaller groups may fit far more items on a core.
  std::optional<std::int64_t> group_by_occupancy(Handle function, std::int64_t items) const {
    const auto resident_items = [&](std::int64_t size) {
      int groups = 0;
      return api_.resident_groups(&groups, function, static_cast<int>(size), 0) == 0 ? groups * size : 0;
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
    return loaded(blas_, [&] { return vendor_.blas(stream_.get(), architecture_); });
  }
  const FftApi& fft() const {
    return loaded(fft_, [&] { return vendor_.fft(); });
  }

  const Vendor& vendor_;
  const DriverApi& api_;
  Unit unit_;
  std::string architecture_;
  std::unique_ptr<runtime::Compiler> compiler_;
  std::string name_;
  std::size_t memory_bytes_ = 0;
  Target target_;
  Owner stream_{nullptr, nullptr};
  Handle launch_stream_ = nullptr;     // another while a graph is captured
  std::optional<Handle> blas_stream_;  // once that has been changed
  std::optional<Graphs> graphs_;
  Owner handover_{nullptr, nullptr};
  mutable std::optional<Blas> blas_;
  mutable std::optional<FftApi> fft_;
  mutable OptionalSolvers solvers_;
  std::set<const GpuDriver*> peers_;
  std::map<const std::byte*, std::size_t> pinned_;
  std::byte* staging_ = nullptr;
  std::vector<Owner> piece_sent_;
  std::size_t pieces_used_ = 0;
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
  out.half_conversion = out.shuffles = out.atomics_64 = out.atomic_float_add = true;
  out.max_subgroup = subgroup;
  out.max_group = 1024;
  out.max_buffers = buffers;
  out.local_bytes = local_bytes;
  // HIP appends up to 256 bytes of its own to the parameters.
  out.number_bytes = parameter_bytes - 256 - 8 * buffers - std::int64_t{source::Signature::header_bytes};
  out.cores = cores;
  return out;
}

}  // namespace weft::backends::cuda
