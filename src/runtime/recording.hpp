// A list of launches and buffers that is made once, and run again and again with no planning.
//
// It is made by a dry run. While that lasts, the thread's new buffers on the device have no memory, and its launches
// are noted and not queued. So nothing real is read or written, and the new kernels can be compiled side by side.
#pragma once

#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/launch.hpp"

namespace weft::runtime {

class Recording {
 public:
  /// Thrown out of a dry run that needs real elements, or a buffer from outside it.
  struct Refused {};

  /// Buffers of the dry run, all different.
  struct Ends {
    std::vector<Block> inputs, outputs;
  };

  /// Every buffer that `dry_run` makes must be gone by its end.
  Recording(DeviceState& device, FunctionRef<Ends()> dry_run);

  /// Compiles the kernels that they lack, on several threads. The caller holds no lock.
  static void complete(std::span<Recording* const> recordings);

  /// Gives the outputs. The caller holds the device's lock.
  std::vector<Buffer> replay(std::span<const Block> inputs) const;

  /// The one whose dry run this thread is in, or null. The caller holds the device's lock.
  static Recording* on(const DeviceState& device) { return device.hardware.dry_runs == 0 ? nullptr : current(device); }

  // What a dry run does in place of the real thing.
  Block allocate(std::int64_t bytes, std::string_view operation);
  Block fault_record();
  void throw_fault();
  void write(const Block& block, std::int64_t offset, const void* host, std::int64_t bytes);
  /// False if the vendor's library does not take the product.
  bool multiply(const Gemm& product, const Event& event);
  void launch(const Event& event, const Extent& extent, FunctionRef<ir::Kernel()> kernel,
              std::span<const Block> buffers, std::span<const Bits> numbers);

 private:
  /// Memory that commands use. Place 0 is the thread's record of faults.
  struct Place {
    std::int64_t bytes;
    std::string_view operation;
  };
  struct Command {
    enum class Form : std::uint8_t { launch, product, write, throw_fault } form;
    std::vector<std::uint32_t> places = {};
    /// Those that get their memory before it, and those that give theirs back after it.
    std::vector<std::uint32_t> taken = {}, freed = {};
    /// How many commands, from this one on, the driver is given as one sequence.
    std::size_t joined = 1;
    Hash key = {};
    std::string_view name = {};
    std::string detail = {}, region = {};
    Extent extent = {};
    Executable executable = {};
    Arguments arguments = {};
    /// A launch's numbers, or what is written.
    std::vector<std::byte> bytes = {};
    std::int64_t offset = 0;
    Gemm product = {};
  };

  static Recording* current(const DeviceState& device);
  Command& add(Command::Form form, std::span<const Block> blocks, const Event& event);
  std::uint32_t place_of(const Block& block) const;
  void share_places();
  void plan_lifetimes();
  void join_sequences();
  void run_sequence(std::span<const Command> commands, std::span<const Block> blocks) const;
  void run(const Command& command, std::span<const Block> blocks) const;

  DeviceState& device_;
  std::uint64_t serial_;  // which no other recording has had
  std::string outer_region_ = current_region();
  std::deque<Place> places_;  // whose addresses are the handles of a dry run
  std::unordered_map<const void*, std::uint32_t> numbers_;
  std::vector<std::uint32_t> inputs_, outputs_;
  std::vector<Command> commands_;
  std::unordered_map<Hash, ir::Kernel, Hash::Hasher> uncompiled_;
};

}  // namespace weft::runtime
