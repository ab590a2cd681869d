// One launch of one of Weft's kernels.
//
// A schedule hands over its buffers and numbers, gets back slots, and gives `run` a body that uses the slots. The body
// is traced only if no kernel is cached under the launch's key, so all else that it depends on must go through
// `depends_on`. On a hit nothing is allocated and no IR is built.
#pragma once

#include <concepts>
#include <cstring>
#include <string_view>

#include "passes/passes.hpp"
#include "runtime/buffer.hpp"
#include "trace/trace.hpp"

namespace weft::runtime {

/// A number that the kernel is given, or that is fixed in it.
class NumberSlot {
 public:
  NumberSlot() = default;
  /// In the body.
  Value operator*() const {
    return fixed_ ? trace::constant(value_, type_) : trace::emit(ir::Op::number, type_, {}, offset_);
  }

  bool is_fixed(std::int64_t value) const { return fixed_ && value_ == value; }

 private:
  friend class Launch;
  std::int64_t value_ = 0;
  std::uint32_t offset_ = 0;
  DType type_ = i32;
  bool fixed_ = true;
};

struct BufferSlot {
  std::uint32_t slot = 0;
  DType type = u8;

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

/// The caller holds the device's lock while a Launch lives.
class Launch {
 public:
  Launch(DeviceState& device, std::string_view name);

  DeviceState& device() const { return device_; }
  const Target& target() const { return device_.target; }

  /// Adds values to the key.
  template <class... T>
    requires(std::has_unique_object_representations_v<T> && ...)
  void depends_on(const T&... values) {
    (append(&values, sizeof values), ...);
  }

  /// A block that is given twice with one type takes one slot.
  BufferSlot buffer(const Block& block, DType type);
  std::size_t buffer_count() const { return buffers_.size(); }

  /// A number of any type, from its parts' bits.
  NumberSlot number(const std::array<Bits, 2>& parts, DType type);
  /// An integer, wrapped to `type`.
  NumberSlot integer(std::int64_t value, DType type) {
    return number({static_cast<Bits>(value) & bit_mask(type), 0}, type);
  }
  /// An integer that is fixed in the kernel.
  NumberSlot fixed(std::int64_t value, DType type);
  /// A stride: fixed if it is 0, 1 or -1, which makes for better code.
  NumberSlot stride(std::int64_t value, DType type) {
    return value >= -1 && value <= 1 ? fixed(value, type) : integer(value, type);
  }

  /// Where the next number would go.
  std::uint64_t number_offset() const { return numbers_.size() * sizeof(Bits); }

  /// Queues the kernel that `body` describes, unless the extent is empty.
  void run(const Extent& extent, FunctionRef<void()> body);
  /// The same for a kernel that is already traced, and that the key identifies.
  void run_traced(const Extent& extent, FunctionRef<ir::Kernel()> kernel);

 private:
  void append(const void* bytes, std::size_t count) {
    const std::size_t at = key_.size();
    key_.resize(at + count);
    std::memcpy(key_.data() + at, bytes, count);
  }

  DeviceState& device_;
  std::string_view name_;
  SmallVector<std::byte, 512> key_;
  SmallVector<Block, 16> buffers_;
  SmallVector<DType, 16> buffer_types_;
  SmallVector<Bits, 64> numbers_;
};

}  // namespace weft::runtime
