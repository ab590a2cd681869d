// The pending graph. A node says how to compute a row-major array from other arrays and from numbers.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <weft/value.hpp>

#include "array/storage.hpp"
#include "base/bits.hpp"

namespace weft::array {

/// The context of a formula that is made while the program runs, such as a user's function. It lives in a shared_ptr.
struct Definition : std::enable_shared_from_this<Definition> {
  Definition();

  /// No other has the same, even once this is gone, and neither has any address.
  const Bits serial;
};

/// An elementwise expression.
struct Formula {
  /// The operands have the types that the node asked for. The result is converted to `type` afterwards.
  Value (*expression)(const void* context, const Values& operands, DType type);
  const void* context;
  enum class Cost : std::uint8_t { none, small, large } cost;
  /// The context is a Definition. Any other lives for ever.
  bool is_defined = false;

  /// With `expression`, this identifies the formula in kernels' keys.
  Bits identity() const {
    return is_defined ? static_cast<const Definition*>(context)->serial : reinterpret_cast<std::uintptr_t>(context);
  }

  /// What whoever keeps the formula must keep with it.
  std::shared_ptr<const Definition> definition() const {
    return is_defined ? static_cast<const Definition*>(context)->shared_from_this() : nullptr;
  }

  Value operator()(const Values& operands, DType type) const {
    return expression(context, operands, type).astype(type);
  }
};

/// Gives its one operand, and so converts or copies it.
extern const Formula identity;

/// The context with which a formula has no derivative.
extern const char constant_marker;

/// How a reduction folds elements.
struct Reducer {
  std::string_view name;
  /// The state is the value alone; or, if `indexed`, the value and its position; or a total for each of the `parts`.
  /// Must be associative and commutative.
  Values (*combine)(const Reducer& self, const Values& a, const Values& b);
  bool indexed = false;
  /// If there is one, a cheaper `combine` for when all of `b` comes after `a`.
  Values (*follow)(const Values& a, const Values& b) = nullptr;
  /// If there are any, each makes a term of the element, and each term has a sum of its own.
  std::span<const Formula> parts = {};
  /// Of a user's reducer: the operator, as a formula of two elements.
  Formula user = {nullptr, nullptr, Formula::Cost::large};

  /// The result is one of the elements.
  bool selects = false;

  /// For kernels' keys.
  Bits identity() const { return user.is_defined ? user.identity() : reinterpret_cast<std::uintptr_t>(this); }

  /// Whether the bits of a result depend on the order in which a state of this type is folded.
  bool depends_on_order(DType state) const { return is_inexact(state) && !indexed; }
};

/// What a node is given: an array, or else a number.
struct Input {
  const Array* array;
  DType type;  // to which it is converted
  std::array<Bits, 2> number = {};

  static Input of(const Array& given, DType type) { return {&given, type}; }
  static Input of(const Array& given) { return {&given, view_of(given).type}; }
  static Input of(const Scalar& given, DType type) { return {nullptr, type, encode(given, type)}; }
};

/// `defer` sets what it uses. Clearing the rest would be much of the time that a node takes to make.
struct Operand {
  Array array;  // no array for a number
  DType type;
  std::array<Bits, 2> number;

  // Its place among the readers of the array's storage.
  Storage* owner;
  Operand* next;
  Operand** previous = nullptr;

  const View& view() const { return view_of(array); }
};

}  // namespace weft::array

namespace weft::ops {
class Epilogue;
}

namespace weft::array {

/// A kernel has a copy of its code for each layer of a stack.
inline constexpr std::int64_t most_layers = 4;

struct Node final {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();
  static void* operator new(std::size_t bytes);
  static void operator delete(void* memory) noexcept;

  std::span<Operand> operands() { return {more ? more.get() : few.data(), count}; }
  std::span<const Operand> operands() const { return {more ? more.get() : few.data(), count}; }

  std::string_view name;
  /// Gives the storage a buffer, and launches the kernels that fill it. The operation that made the node chooses it.
  void (*compute)(Storage& storage) = nullptr;
  /// If there is one: the same, with an offer of elementwise work on the result for its kernel to take in.
  void (*compute_with)(Storage& storage, ops::Epilogue& epilogue) = nullptr;
  Shape shape;
  DType type = f32;

  /// An elementwise node's expression. For a reduction it makes the result, from the parts' totals or else the last of
  /// the state, and the operands that follow the array and the neutral element. That element has the state's type.
  Formula formula = identity;
  const Reducer* reducer = nullptr;
  AxisSet reduced = 0;
  std::shared_ptr<const Definition> definition;  // of the formula or the reducer, or what an opaque node needs

  /// A kernel has computed it along the way. If it is wanted again, it is worth storing.
  bool fused = false;
  /// It costs no more to compute than to load, so it is never stored unless it is asked for.
  bool trivial = false;
  /// It, or a node that was pending under it when it was made, is a reduction.
  bool reduces = false;
  /// The same for a large formula.
  bool expensive = false;
  /// The longest rows that such a reduction folds along the last axis alone, or 0.
  std::int64_t row_length = 0;

  /// It has no formula, but reads its first operand with a turn along one axis. The others are the coordinate on that
  /// axis, the cut, and how many elements of memory away it reads before the cut and from there on.
  bool wraps = false;

  /// It has no formula, and only `compute` can make its elements.
  bool is_opaque = false;
  /// It is opaque, and is its operands one after another. They have one shape, and its type.
  bool is_stack = false;
  /// If it is a stack, or elementwise work on all of one that was pending when it was made: the stack's operands.
  std::uint8_t layers = 0;
  /// The most nodes on a path down from it, itself included, or more.
  std::int32_t depth = 1;
  // At least what lies under it: the pending nodes, itself included, and the bytes of the buffers that they read.
  std::int64_t weight = 1;
  std::int64_t operand_bytes = 0;

  std::int64_t bytes = 0;  // of its result

  std::size_t count = 0;
  std::array<Operand, 4> few;
  std::unique_ptr<Operand[]> more;
};

/// An array whose elements `node` will compute from `inputs`. It may be computed at once: see `when_to_store.hpp`. It
/// takes the lock itself.
Array defer(DeviceState& device, std::unique_ptr<Node> node, std::span<const Input> inputs);

/// Where `array` is a view of a pending copy that costs nothing, such as a transformation makes of each input: a
/// read-only view of the same elements in the original, which saves making the copy. Otherwise `array` itself. The
/// caller reads it at once, or makes it a node's operand. It takes the lock itself.
Array original_of(Array array);

/// A row-major array that has no elements. It stands for those that a listener knows of. Wherever no listener takes
/// over, using it throws a ValueError that says `why`, which lives for ever. It takes the lock itself.
Array placeholder(const Form& form, std::string_view why);

/// The positions that `layout` gives, as an array for a node's input. It is i32 if they fit. Needs no lock.
Array positions(DeviceState& device, const Layout& layout);

}  // namespace weft::array
