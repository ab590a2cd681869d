#include "schedule/indexing.hpp"

namespace weft::ops {

void loop(const Value& begin, const Value& end, std::int64_t step, FunctionRef<void(const Value&)> body) {
  Value i = begin.astype(result_type(begin.dtype(), end.dtype()));
  while_([&] { return i < end; },
         [&] {
           body(Value(i));
           i += step;
         });
}

// Granlund and Montgomery, "Division by invariant integers using multiplication" (1994), section 4. Since n has 31
// bits, the sum in take_from cannot overflow.
Divisor::Divisor(Launch& launch, std::int64_t value, DType index) : value_(launch.integer(value, index)) {
  if (index != i32) return;
  const auto divisor = static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1));
  const auto shift = static_cast<int>(std::bit_width(divisor - 1));
  multiplier_ =
      launch.integer(static_cast<std::int64_t>((((std::uint64_t{1} << shift) - divisor) << 32) / divisor + 1), u32);
  shift_ = launch.integer(shift, u32);
}

Value Divisor::take_from(Value& n) const {
  const Value whole = n;
  if (n.dtype() == i32) {
    const Value bits = n.astype(u32);
    n = trace::emit(ir::Op::shr, u32, {multiply_high(bits, *multiplier_) + bits, *shift_}).astype(i32);
  } else {
    n = trace::unguarded_quotient(n, *value_);
  }
  return whole - n * *value_;
}

FlatAxes::FlatAxes(Launch& launch, const Shape& shape, AxisSet chosen, DType index) {
  launch.depends_on(chosen);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!contains(chosen, axis)) continue;
    if (!axes_.empty()) divisors_.push_back(Divisor(launch, shape[axis], index));
    axes_.push_back(static_cast<std::uint8_t>(axis));
    count_ *= shape[axis];
  }
}

void FlatAxes::unravel(const Value& flat, Values& coordinates) const {
  if (axes_.empty()) return;
  Value rest = flat;
  for (std::size_t i = divisors_.size(); i > 0; --i) coordinates[axes_[i]] = divisors_[i - 1].take_from(rest);
  coordinates[axes_[0]] = rest;
}

WalkSlots::WalkSlots(Launch& launch, const array::Walk& walk, std::size_t rank, DType index)
    : offset_(launch.integer(walk.offset, index)) {
  for (std::size_t axis = 0; axis < rank; ++axis) strides_.push_back(launch.stride(walk.strides[axis], index));
}

Value WalkSlots::at(const Values& coordinates) const {
  Value position = *offset_;
  for (std::size_t axis = 0; axis < strides_.size(); ++axis) position += coordinates[axis] * *strides_[axis];
  return position;
}

}  // namespace weft::ops
