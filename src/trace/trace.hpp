// The tracing language as Weft's own kernels and passes use it: the public Value and control flow, and these.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <weft/control.hpp>
#include <weft/value.hpp>

#include "base/function_ref.hpp"
#include "ir/ir.hpp"

namespace weft::trace {

/// A number argument that a kernel reads as one type, and where in the launch's numbers it is expected.
struct WeakNumber {
  std::size_t argument;
  DType type;
  std::uint64_t offset;
};

struct Traced {
  ir::Kernel kernel;
  std::vector<WeakNumber> weak_numbers;
};

/// Runs `body` and returns the kernel that it describes. Weak numbers are placed from `weak_offset` on.
Traced trace_kernel(std::string name, FunctionRef<void()> body, std::uint64_t weak_offset = 0);

/// Adds one instruction, over typed values, with no promotion and no guard.
Value emit(ir::Op op, DType type, std::initializer_list<Value> operands, std::uint64_t imm = 0);

/// A typed constant. An integer that does not fit wraps.
Value constant(Scalar number, DType type);
Value constant_bits(Bits bits, DType type);

/// A value of the type that `x` has or, if it is weak, would get by itself.
Value typed(const Value& x);

/// The launch's number argument `index`: weak, and of `default_type` if it meets no other.
Value weak_argument(std::size_t index, DType default_type);

/// A call of the IR function with this name and these argument types, which `body` defines on first use in a kernel.
Values call(const std::string& name, const Values& arguments, FunctionRef<Values(const Values&)> body);

/// Integer division and remainder where the divisor is known to be positive, and so needs no guard.
Value unguarded_quotient(const Value& x, const Value& divisor);
Value unguarded_remainder(const Value& x, const Value& divisor);

/// local_id, group_id, global_id, global_size, group_size or subgroup_size.
inline Value position(ir::Op op, int axis = 0, DType type = i32) {
  return emit(op, type, {}, static_cast<std::uint64_t>(axis));
}

/// The `x` of another lane of the subgroup.
inline Value shuffle(const Value& x, const Value& lane) {
  return emit(ir::Op::shuffle, x.dtype(), {x, lane.astype(i32)});
}

inline void group_barrier() { emit(ir::Op::barrier, boolean, {}); }

/// A flat run of elements, indexed without checks. A store converts its value.
class Memory {
 public:
  /// The launch's buffer `slot`. Asking twice gives the same memory.
  static Memory buffer(std::uint32_t slot, DType type);
  static Memory local(std::int64_t count, DType type);
  static Memory private_(std::int64_t count, DType type);

  Memory(std::uint32_t id, DType type) : id_(id), type_(type) {}

  std::uint32_t id() const { return id_; }
  DType dtype() const { return type_; }

  /// Where `condition` is false nothing is touched, and a load gives 0.
  Value load(const Value& index, const Value& condition = true) const;
  void store(const Value& index, const Value& value, const Value& condition = true,
             ir::StoreHint hint = ir::StoreHint::none) const;

  /// Returns the element as it was.
  Value atomic(ir::Atomic operation, const Value& index, const Value& value) const;
  Value compare_exchange(const Value& index, const Value& expected, const Value& desired) const;

  void prefetch(const Value& index, int cache_level) const;

 private:
  std::uint32_t id_;
  DType type_;
};

}  // namespace weft::trace
