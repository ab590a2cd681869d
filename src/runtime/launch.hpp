// One launch of one of Weft's kernels.
//
// A schedule hands over its buffers and numbers, gets back slots, and gives `run` a body that uses the slots. The body
// is traced only if no kernel is cached under the launch's key, so all else that it depends on must go through
// `depends_on`. On a hit nothing is allocated and no IR is built. WEFT_RETRACE=1 checks the key at each hit.
//
// The body runs outside the device's lock, so it may read only what its own thread holds.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstring>
#include <string_view>
#include <utility>

#include "passes/passes.hpp"
#include "runtime/buffer.hpp"
#include "runtime/counters.hpp"
#include "runtime/locks.hpp"
#include "runtime/profile.hpp"
#include "trace/trace.hpp"

namespace weft::runtime {

/// A number that the kernel is given, or that is fixed in it.
class NumberSlot {
 public:
  NumberSlot() = default;
  /// In the body.
  Value operator*() const {
    const auto type = static_cast<DType>(word_ & 0x7F);
    if ((word_ & fixed_flag) != 0) return trace::constant(word_ >> 8, type);
    return trace::emit(ir::Op::number, type, {}, static_cast<std::uint64_t>(word_ >> 8));
  }

  bool is_fixed(std::int64_t value) const { return (word_ & fixed_flag) != 0 && word_ >> 8 == value; }

 private:
  friend class Launch;
  static constexpr std::int64_t fixed_flag = 0x80;

  NumberSlot(std::int64_t value_or_offset, DType type, bool fixed)
      : word_(value_or_offset * 256 | (fixed ? fixed_flag : 0) | static_cast<std::int64_t>(type)) {}

  std::int64_t word_;  // all in one, so that a slot travels in a register
};

struct BufferSlot {
  std::uint32_t slot;
  DType type;

  /// In the body.
  trace::Memory operator*() const { return trace::Memory::buffer(slot, type); }
};

/// The items that run, and the shape of their groups. Axis 0 is the fastest.
struct Extent {
  std::array<std::int64_t, 3> items{1, 1, 1};
  ir::GroupShape group{1, 1, 1};
  /// Set if `items` is a multiple of `group` in every launch of this kernel, which then needs no guard.
  bool whole_groups = false;
  /// About how many elements the launch handles, if that is more than its items.
  std::int64_t elements = 0;
  /// Set if the kernel does the same in a group of any shape. It then gets a smaller one if the device refuses this.
  bool any_group = false;

  /// So many whole groups of `size` items.
  static Extent of_groups(const std::array<std::int64_t, 3>& groups, std::int64_t size, std::int64_t elements) {
    return {{groups[0] * size, groups[1], groups[2]}, {size, 1, 1}, true, elements};
  }

  passes::Geometry geometry() const;
};

/// A launch's groups and its work.
Arguments arguments_for(const Executable& executable, const Extent& extent);

/// Hands a launch to the driver. The caller holds the device's lock, and counts it.
template <std::size_t Inline>
void send(DeviceState& device, const Executable& executable, Arguments& arguments, SmallVector<Block, Inline>& buffers,
          const Event& event) {
  if (executable.lock_slot) {
    buffers.resize(*executable.lock_slot);  // the kernel uses none of those that this may drop
    buffers.push_back(locks_for_launch(device));
  }
  arguments.buffers = {buffers.data(), buffers.size()};
  profiled(device, event, [&] { device.driver().launch(*executable.program, arguments); });
}

inline void count_launch(bool is_emulated) {
  counters.launches.add(1);
  if (is_emulated) counters.emulated_launches.add(1);
}

/// Hands a product to a vendor's library, and counts it. False if that does not take it.
bool queue(DeviceState& device, const Gemm& product, const Event& event);

/// The caller holds the device's lock while a Launch lives.
class Launch {
 public:
  /// Inlined, so that the compiler hashes a name that it knows.
  [[gnu::always_inline]] Launch(DeviceState& device, std::string_view name) : device_(device), name_(name) {
    for (std::size_t word = 0; word < ir::grid_number_bytes / sizeof(Bits); ++word) numbers_.extend();
    mix(name.size());
    append(name.data(), name.size());
  }

  DeviceState& device() const { return device_; }
  const Target& target() const { return device_.target; }

  /// Adds values to the key.
  template <class... T>
    requires(std::has_unique_object_representations_v<T> && ...)
  void depends_on(const T&... values) {
    // NOLINTBEGIN(bugprone-sizeof-expression): an address may be part of a key
    if constexpr ((sizeof(T) + ...) <= sizeof(Bits)) {
      Bits word = 0;
      ((word = word << (8 * sizeof(T) % 64) | bits_of(static_cast<const void*>(&values), sizeof(T))), ...);
      mix(word);
    } else {
      (append(static_cast<const void*>(&values), sizeof values), ...);
    }
    // NOLINTEND(bugprone-sizeof-expression)
  }

  /// Adds to what the profile says of this launch. `words` is called only if there is a profile.
  template <class Words>
  void describe(Words words) {
    if (is_profiling()) detail_ += (detail_.empty() ? "" : ", ") + words();
  }

  /// For a kernel that computes array operations, whose results must not depend on what is fused with them.
  void forbid_contraction() { contracts_ = false; }

  /// A block that is given twice with one type takes one slot.
  BufferSlot buffer(const Block& block, DType type) {
    const auto count = static_cast<std::uint32_t>(buffers_.size());
    for (std::uint32_t slot = 0; slot < count; ++slot) {
      if (buffers_[slot].handle != block.handle || buffer_types_[slot] != type) continue;
      note(Argument::same_buffer, type);
      mix(slot);
      return {slot, type};
    }
    buffers_.push_back(block);
    buffer_types_.push_back(type);
    note(Argument::buffer, type);
    return {count, type};
  }
  std::size_t buffer_count() const { return buffers_.size(); }

  /// A number of any type, from its parts' bits.
  NumberSlot number(const std::array<Bits, 2>& parts, DType type) {
    const NumberSlot slot(static_cast<std::int64_t>(number_offset()), type, false);
    numbers_.push_back(type == c64 ? parts[0] | parts[1] << 32 : parts[0]);
    if (type == c128) numbers_.push_back(parts[1]);
    note(Argument::number, type);
    return slot;
  }
  /// An integer, wrapped to `type`.
  NumberSlot integer(std::int64_t value, DType type) {
    return number({static_cast<Bits>(value) & bit_mask(type), 0}, type);
  }
  /// A stride: fixed if it is 0, 1 or -1, which makes for better code.
  NumberSlot stride(std::int64_t value, DType type) {
    if (value < -1 || value > 1) return integer(value, type);
    note(static_cast<Argument>(static_cast<int>(Argument::zero) + value), type);
    return {value, type, true};
  }

  /// An integer that is part of the key. Each value makes a kernel, so there must be few.
  NumberSlot fixed(std::int32_t value, DType type) {
    depends_on(value);
    note(Argument::fixed, type);
    return {value, type, true};
  }

  /// Where the next number would go.
  std::uint64_t number_offset() const { return numbers_.size() * sizeof(Bits); }

  /// Queues the kernel that `body` describes, unless the extent is empty. If the body has to be traced, `prepare`
  /// is called first, while the lock is still held.
  void run(const Extent& extent, FunctionRef<void()> body, FunctionRef<void()> prepare = [] {});
  /// The same for a kernel that is already traced, and that the key identifies.
  void run_traced(const Extent& extent, FunctionRef<ir::Kernel()> kernel, FunctionRef<void()> prepare = [] {});

 private:
  enum class Argument : std::uint8_t { buffer = 1, same_buffer, number, minus_one, zero, one, fixed };

  /// Each half of the key takes the word in a product of its own, and folds that. Only this process sees the key.
  void mix(Bits word) {
    const auto folded = [](Bits x, Bits factor) {
      __extension__ const unsigned __int128 product = static_cast<unsigned __int128>(x) * factor;
      return static_cast<Bits>(product) ^ static_cast<Bits>(product >> 64);
    };
    key_ = {folded(key_.low ^ word, 0x9E3779B97F4A7C15), folded(key_.high + word, 0xC2B2AE3D27D4EB4F)};
  }

  /// Each argument is a byte of the key. They are gathered in a word of their own, since there are many.
  void note(Argument kind, DType type) {
    if (arguments_ >> 56 != 0) mix(std::exchange(arguments_, 0));
    arguments_ = arguments_ << 8 | static_cast<Bits>(kind) << 4 | static_cast<Bits>(type);
  }

  static Bits bits_of(const void* bytes, std::size_t count) {
    Bits bits = 0;
    std::memcpy(&bits, bytes, count);
    return bits;
  }

  [[gnu::always_inline]] void append(const void* bytes, std::size_t count) {
    const auto* next = static_cast<const std::byte*>(bytes);
    for (; count >= sizeof(Bits); count -= sizeof(Bits), next += sizeof(Bits)) mix(bits_of(next, sizeof(Bits)));
    // Put together in memory, an odd count of bytes would stall the load that follows.
    if (count > 0) mix(count < 4 ? bits_of(next, count) : bits_of(next, 4) | bits_of(next + count - 4, 4) << 32);
  }

  DeviceState& device_;
  std::string_view name_;
  std::string detail_;
  Hash key_{0x243F6A8885A308D3, 0x13198A2E03707344};
  Bits arguments_ = 0;
  bool contracts_ = true;
  SmallVector<Block, 16> buffers_;
  SmallVector<DType, 16> buffer_types_;
  SmallVector<Bits, 64> numbers_;
};

}  // namespace weft::runtime
