// One GPU of a Mac: its memory, and its queue of batched command buffers.
#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "backends/backends.hpp"
#include "backends/metal/language.hpp"
#include "backends/source/emit.hpp"
#include "backends/source/signature.hpp"
#include "backends/vendor_library.hpp"
#include "base/scoped_value.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends {
namespace {

using namespace metal;
using Owner = std::unique_ptr<void, void (*)(Object)>;

struct Gpu {
  Owner device;
  Facts facts;
};

struct MetalProgram : runtime::Program {
  MetalProgram(const ir::Kernel& kernel, Owner state)
      : signature(kernel), scratch(kernel.scratch), pipeline(std::move(state)) {}

  source::Signature signature;
  std::optional<ir::Scratch> scratch;
  Owner pipeline;
};

class MetalDriver : public runtime::Driver, runtime::Compiler {
 public:
  MetalDriver(const Layer& layer, const Gpu& gpu)
      : layer_(layer), gpu_(gpu), queue_(made(layer.new_queue(gpu.device.get()), "a queue")) {}

  std::string name() const override { return gpu_.facts.name; }
  Target target() const override { return target_of(gpu_.facts); }
  std::int64_t memory_bytes() const override { return static_cast<std::int64_t>(gpu_.facts.working_set_bytes); }
  std::int64_t block_bytes() const override { return static_cast<std::int64_t>(gpu_.facts.max_buffer_bytes); }
  const Compiler& compiler() const override { return *this; }

  runtime::Versions versions() const override {
    const Facts& facts = gpu_.facts;
    return {{"architecture", facts.apple_family > 0 ? cat("apple", facts.apple_family)
                             : facts.metal3         ? "metal3"
                                                    : "mac2"},
            {"system", facts.system},
            {"storage", facts.unified_memory ? "shared" : "private"}};
  }

  void* native_queue() override {
    commit();
    return queue_.get();
  }

  void* allocate(std::size_t bytes) override {
    if (bytes > gpu_.facts.max_buffer_bytes) return nullptr;
    return layer_.new_buffer(gpu_.device.get(), bytes, gpu_.facts.unified_memory);
  }

  void release(const runtime::Block& block) noexcept override { layer_.release(block.handle); }

  void copy_in(const runtime::Block& block, std::size_t offset, const void* host, std::size_t bytes) override {
    const bool whole_words = offset % 4 == 0 && bytes % 4 == 0;
    // Shared memory is written in place, unless queuing a small copy saves waiting for the GPU.
    if (gpu_.facts.unified_memory && (!whole_words || bytes > small_copy_bytes || is_idle())) {
      wait();
      std::memcpy(contents(block.handle) + offset, host, bytes);
      return;
    }
    for_each_window(offset, bytes, [&](const Window& window) {
      const Owner staging = new_staging(window.size);
      if (window.bytes != window.size) fetch(staging, block, window);  // the bytes beside it must stay
      std::memcpy(contents(staging.get()) + window.lead, static_cast<const std::byte*>(host) + window.done,
                  window.bytes);
      layer_.copy(commands_for_copy(), block.handle, window.start, staging.get(), 0, window.size);
      if (window.size > small_copy_bytes) commit();
      count_command();
    });
  }

  void copy_out(void* host, const runtime::Block& block, std::size_t offset, std::size_t bytes) override {
    if (gpu_.facts.unified_memory) {
      wait();
      std::memcpy(host, contents(block.handle) + offset, bytes);
      return;
    }
    for_each_window(offset, bytes, [&](const Window& window) {
      const Owner staging = new_staging(window.size);
      fetch(staging, block, window);
      std::memcpy(static_cast<std::byte*>(host) + window.done, contents(staging.get()) + window.lead, window.bytes);
    });
  }

  bool copy_from_peer(const runtime::Block& to, std::size_t to_offset, Driver& peer, const runtime::Block& from,
                      std::size_t from_offset, std::size_t bytes) override {
    if (&peer != this || (to_offset | from_offset | bytes) % 4 != 0) return false;
    for (std::size_t done = 0; done < bytes; done += longest_blit) {
      layer_.copy(commands_for_copy(), to.handle, to_offset + done, from.handle, from_offset + done,
                  std::min(bytes - done, longest_blit));
      count_command();
    }
    return true;
  }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string& source) override {
    Message error{};
    Owner pipeline(
        layer_.new_pipeline(gpu_.device.get(), source.c_str(), source::Signature(kernel).entry.c_str(), &error),
        layer_.release);
    if (!pipeline) fail<CompileError>("Metal refused kernel ", quote(kernel.name), '\n', error.text);
    auto program = std::make_unique<MetalProgram>(kernel, std::move(pipeline));
    // A dispatch in larger groups would silently not run.
    program->max_group = static_cast<std::int64_t>(layer_.max_group(program->pipeline.get()));
    return program;
  }

  void launch(const runtime::Program& erased, const runtime::Arguments& arguments) override {
    const auto& program = static_cast<const MetalProgram&>(erased);
    const source::Signature& signature = program.signature;
    const ir::GroupShape& group = signature.group;
    SmallVector<Object, 32> buffers;
    for (const std::uint32_t slot : signature.slots) {
      const bool is_scratch = program.scratch && slot == program.scratch->slot;
      buffers.push_back(is_scratch ? scratch_of(program.scratch->bytes) : arguments.buffers[slot].handle);
    }
    source::Groups most{std::int64_t{0x7FFFFFFF} / group[0], 65535, 65535};
    const source::Groups& all = arguments.groups;
    const std::int64_t group_work = std::max<std::int64_t>(arguments.work / all[0] / all[1] / all[2], 1);
    // Estimates are rough, so a piece is never too small to fill the GPU.
    std::int64_t room = std::max(work_per_batch / group_work, least_groups);
    if (program.scratch) room = std::min(room, program.scratch->groups);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      most[axis] = std::min({most[axis], all[axis], room});
      room /= most[axis];
    }
    signature.for_each_piece(arguments, most, [&](const source::Groups& groups, std::span<std::byte> numbers) {
      if (!encoder_) encoder_ = made(layer_.new_encoder(commands()), "an encoder");
      const Dispatch what{program.pipeline.get(),
                          buffers.data(),
                          buffers.size(),
                          numbers.data(),
                          numbers.size(),
                          {groups[0], groups[1], groups[2]},
                          {group[0], group[1], group[2]}};
      layer_.dispatch(encoder_.get(), &what);
      batched_work_ += std::min(groups[0] * groups[1] * groups[2] * group_work, work_per_batch);
      count_command();
      if (2 * batched_work_ > work_per_batch) commit();
    });
  }

  Sequences sequences() const override { return Sequences::launches; }

  /// All of it goes into one command buffer, unless that would be too long for the watchdog.
  void run_sequence(const Hash& /*key*/, FunctionRef<void()> work) override {
    {
      const ScopedValue gathering(is_in_sequence_, true);
      work();
    }
    commit_if_due();
  }

  void wait() override {
    commit();
    while (!running_.empty()) retire_oldest();
  }

 private:
  static constexpr std::size_t small_copy_bytes = 1 << 20, window_bytes = 16 << 20;
  static constexpr std::size_t commands_per_batch = 64, most_running = 8;
  /// The watchdog ends a command buffer that runs for seconds, and so many operations take a fraction of one.
  static constexpr std::int64_t work_per_batch = std::int64_t{1} << 34, least_groups = 1024;
  /// One of 4 GiB or more is known to corrupt data (pytorch/pytorch#124335).
  static constexpr std::size_t longest_blit = 256 << 20;

  /// A piece of a copy, and the whole words around it, since Metal copies no less.
  struct Window {
    std::size_t done, bytes;
    std::size_t start, lead, size;
  };

  // Metal keeps its own cache of what it has compiled, by the source.
  std::string identity() const override { return cat("Metal\n", gpu_.facts.name, '\n', gpu_.facts.system); }
  std::string source(const ir::Kernel& kernel) const override { return source::emit(kernel, dialect); }
  std::string compile(const ir::Kernel& /*kernel*/, const std::string& source) const override { return source; }

  Owner made(Object object, std::string_view what) const {
    if (object == nullptr) fail<DeviceError>("Metal could not make ", what, " on ", gpu_.facts.name);
    return {object, layer_.release};
  }

  std::byte* contents(Object buffer) const { return static_cast<std::byte*>(layer_.contents(buffer)); }

  static void for_each_window(std::size_t offset, std::size_t bytes, FunctionRef<void(const Window&)> visit) {
    for (std::size_t done = 0; done < bytes; done += window_bytes) {
      const std::size_t piece = std::min(window_bytes, bytes - done), lead = offset % 4;
      visit({done, piece, offset + done - lead, lead, (lead + piece + 3) / 4 * 4});
    }
  }

  Owner new_staging(std::size_t bytes) const {
    Owner buffer(layer_.new_buffer(gpu_.device.get(), bytes, true), layer_.release);
    if (!buffer) fail<OutOfMemory>("Metal has no memory for a copy of ", bytes, " bytes on ", gpu_.facts.name);
    return buffer;
  }

  /// One buffer serves all kernels, since dispatches run in turn.
  Object scratch_of(std::int64_t bytes) {
    if (bytes > scratch_bytes_) {
      Owner larger(layer_.new_buffer(gpu_.device.get(), static_cast<std::size_t>(bytes), false), layer_.release);
      if (!larger) fail<OutOfMemory>("Metal has no room for ", bytes, " bytes of private arrays on ", gpu_.facts.name);
      scratch_ = std::move(larger);
      scratch_bytes_ = bytes;
    }
    return scratch_.get();
  }

  void fetch(const Owner& staging, const runtime::Block& block, const Window& window) {
    layer_.copy(commands_for_copy(), staging.get(), 0, block.handle, window.start, window.size);
    wait();
  }

  Object commands() {
    if (!open_) open_ = made(layer_.new_commands(queue_.get()), "a command buffer");
    return open_.get();
  }

  Object commands_for_copy() {
    end_encoder();
    return commands();
  }

  void end_encoder() {
    if (encoder_) layer_.end_encoder(encoder_.get());
    encoder_.reset();
  }

  bool is_idle() const { return !open_ && !is_running(); }
  bool is_running() const { return !running_.empty() && !layer_.is_finished(running_.back().get()); }

  /// A command buffer costs far more than a command, so commands gather for as long as the GPU has other work.
  void count_command() {
    ++batched_;
    if (!is_in_sequence_) commit_if_due();
  }

  void commit_if_due() {
    if (batched_ >= commands_per_batch || !is_running()) commit();
  }

  void commit() {
    if (!open_) return;
    end_encoder();
    layer_.commit(open_.get());
    running_.push_back(std::move(open_));
    batched_ = 0;
    batched_work_ = 0;
    while (running_.size() > most_running || (!running_.empty() && layer_.is_finished(running_.front().get()))) {
      retire_oldest();
    }
  }

  void retire_oldest() {
    const Owner oldest = std::move(running_.front());
    running_.pop_front();
    Message error;
    const int code = layer_.wait(oldest.get(), &error);
    if (code == out_of_memory) fail<OutOfMemory>("Metal ran out of memory in a kernel on ", gpu_.facts.name);
    if (code != 0) {
      // After the watchdog has struck, Metal ignores all that the queue is given.
      end_encoder();
      open_.reset();
      for (; !running_.empty(); running_.pop_front()) {
        Message later;
        layer_.wait(running_.front().get(), &later);
      }
      if (Object fresh = layer_.new_queue(gpu_.device.get())) queue_.reset(fresh);
      fail<DeviceError>("Metal failed on ", gpu_.facts.name, ", and the work that was queued is lost: ", error.text);
    }
  }

  const Layer& layer_;
  const Gpu& gpu_;
  Owner queue_;
  Owner open_{nullptr, nullptr};
  Owner encoder_{nullptr, nullptr};
  Owner scratch_{nullptr, nullptr};
  std::int64_t scratch_bytes_ = 0;
  std::size_t batched_ = 0;
  std::int64_t batched_work_ = 0;
  bool is_in_sequence_ = false;
  std::deque<Owner> running_;
};

const Layer& load_layer() {
#if !defined(__APPLE__)
  if (environment("WEFT_METAL_LIBRARY").empty()) fail<DeviceError>("Metal needs macOS");
#endif
  const VendorLibrary library("Weft's Metal plug-in", "WEFT_METAL_LIBRARY",
                              {os::library_folder() + "/libweft_metal.so"});
  decltype(&weft_metal_layer_1) table = nullptr;
  library.bind(table, "weft_metal_layer_1");
  return *table();
}

class MetalBackend : public runtime::Backend {
 public:
  std::vector<runtime::FoundDevice> find_devices() override {
    for (std::size_t i = 0; i < layer_.device_count(); ++i) {
      Facts facts{};
      if (Object device = layer_.device(i, &facts)) gpus_.push_back({{device, layer_.release}, facts});
    }
    if (gpus_.empty()) fail<DeviceError>("Metal finds no GPU");
    std::vector<runtime::FoundDevice> found;
    found.reserve(gpus_.size());
    for (const Gpu& gpu : gpus_) {
      found.push_back(
          {gpu.facts.low_power ? runtime::FoundDevice::native_integrated : runtime::FoundDevice::native_discrete});
    }
    return found;
  }

  std::unique_ptr<runtime::Driver> open(std::size_t index) override {
    return std::make_unique<MetalDriver>(layer_, gpus_[index]);
  }

 private:
  const Layer& layer_ = load_layer();
  std::vector<Gpu> gpus_;
};

}  // namespace

std::unique_ptr<runtime::Backend> create_metal() { return std::make_unique<MetalBackend>(); }

}  // namespace weft::backends
