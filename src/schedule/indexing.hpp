// Index arithmetic that the schedules share.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <weft/group.hpp>

#include "array/layout.hpp"
#include "runtime/launch.hpp"

namespace weft::ops {

using runtime::BufferSlot;
using runtime::Extent;
using runtime::Launch;
using runtime::NumberSlot;

inline std::int64_t floor_power_of_two(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(n, 1))));
}

/// `wanted` items in a group, or as many as the target allows: a power of two.
inline std::int64_t group_size(const Target& target, std::int64_t wanted) {
  return floor_power_of_two(std::min({wanted, target.max_group, target.is_cpu ? target.max_subgroup : wanted}));
}

/// The elements of `type` that fill a CPU's vector register while they are computed on.
inline std::int64_t register_lanes(const Target& target, DType type) {
  return group_size(target, target.vector_bytes / itemsize(real_type(accumulator_type(type))));
}

using weft::global_id;
using weft::group_id;
using weft::local_id;

/// Along axis 0.
inline Value local_id(DType type) { return local_id(0, type); }
inline Value global_id(DType type) { return global_id(0, type); }

/// A loop whose step is a constant and whose end lies far enough below its type's limit.
void loop(const Value& begin, const Value& end, std::int64_t step, FunctionRef<void(const Value&)> body);

/// An extent by which a kernel divides, as a multiplication where indices have 32 bits.
class Divisor {
 public:
  Divisor() = default;
  Divisor(Launch& launch, std::int64_t value, DType index);

  /// In the body: returns `n` modulo the divisor, and leaves the quotient in `n`, which is not negative.
  Value take_from(Value& n) const;

 private:
  NumberSlot value_, multiplier_, shift_;  // the last two for i32 alone
};

/// Some axes of a shape, counted as one.
class FlatAxes {
 public:
  /// Those for which `chosen` holds a bit.
  FlatAxes(Launch& launch, const Shape& shape, AxisSet chosen, DType index);

  std::int64_t count() const { return count_; }

  /// In the body: sets the chosen axes' entries of `coordinates` to those of the `flat`-th point, in row-major order.
  void unravel(const Value& flat, Values& coordinates) const;

 private:
  SmallVector<std::uint8_t, 8> axes_;
  SmallVector<Divisor, 3> divisors_;  // of all but the first
  std::int64_t count_ = 1;
};

inline AxisSet first_axes(std::size_t count) { return (AxisSet{1} << count) - 1; }
inline AxisSet only_axis(std::size_t axis) { return AxisSet{1} << axis; }

/// A walk as a kernel is given it.
class WalkSlots {
 public:
  WalkSlots(Launch& launch, const array::Walk& walk, std::size_t rank, DType index);

  /// In the body.
  Value at(const Values& coordinates) const;

 private:
  NumberSlot offset_;
  SmallVector<NumberSlot, 4> strides_;
};

}  // namespace weft::ops
