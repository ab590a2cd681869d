// The operations that array programs are made of, each with all its rules.
//
// A primitive is defined in the file that has its kernels. Its rules are ordinary array code, so they can be
// transformed in turn. docs/architecture.md shows how to add one.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "array/listener.hpp"
#include "array/node.hpp"
#include "base/hash.hpp"

namespace weft::graph {

using array::Arrays;
using array::Form;
using array::view_of;
using Forms = std::vector<Form>;

struct Primitive;

/// What a primitive is given beside arrays. Each says which of these it uses, and for what.
struct Attributes {
  /// The type to which a formula's operand is converted, and its bits if it is a number.
  struct Term {
    DType type;
    std::array<Bits, 2> number;
  };

  /// Axes, extents and flags.
  Shape numbers = {};
  DType type = f32;
  /// As the user knows the operation, if that is not by the primitive's name. It lives for ever.
  std::string_view name = {};
  runtime::DeviceState* device = nullptr;
  SmallVector<Term, 3> terms = {};
  array::Formula formula = array::identity;
  const array::Reducer* reducer = nullptr;
  /// Whatever else there is, such as a user's function. It is identified by its serial.
  std::shared_ptr<const array::Definition> definition = nullptr;

  int axis() const { return static_cast<int>(numbers[0]); }
  template <class T>
  const T& as() const {
    return static_cast<const T&>(*definition);
  }

  /// Appends words that differ if the attributes do.
  void identify(std::vector<Bits>& words) const;
};

/// One use of a primitive. An input is `Array()` where a formula takes a number.
struct Call {
  const Primitive* primitive;
  Attributes attributes;
  Arrays inputs;
  Forms results = {};

  std::string_view name() const;
  bool writes(std::size_t input) const;
  /// Throws ValueError, naming the operation, for a handle that holds no array.
  const array::View& view(std::size_t input) const { return view_of(inputs[input], name()); }
};

/// What a forward derivative is given.
struct Forward {
  const Call& call;
  const Arrays& outputs;
  /// One for each input, of its shape and type, or `Array()` for zeros. An input that is written has one.
  Arrays tangents;
};

/// A gradient that is `scatter_add(zeros, indices, updates, axis)`, and need not be written out.
struct Scattered {
  Array indices, updates;
  std::size_t axis;
};

/// What a reverse derivative is given. Inputs and outputs hold what they held when it ran, if it asked to keep them.
struct Backward {
  const Attributes& attributes;
  /// Of the inputs.
  const Forms& forms;
  Arrays inputs, outputs;
  /// One for each output, or else for the input that is written, of its shape: zeros where none has `reached` it.
  Arrays cotangents;
  std::vector<bool> reached;
  /// The inputs whose gradients will be used.
  std::vector<bool> wanted;
  /// For an operation that reads few of its first input's elements: takes that input's gradient in this form instead.
  std::function<void(Scattered)> scatter = {};
};

/// What a batching rule is given.
struct Batched {
  /// For one example. Only the forms of its inputs may be used.
  const Call& call;
  /// Those that are batched have a further first axis.
  Arrays inputs;
  std::vector<bool> is_batched;
  std::int64_t size;

  /// The input with that axis, whether it is batched or not.
  Array spread(std::size_t input) const;
  /// The input, ready to be broadcast against a batch of arrays of `rank` axes.
  Array aligned(std::size_t input, std::size_t rank) const;
  Shape with_batch(Shape shape) const;
};

/// Which arrays a reverse derivative reads.
enum class Keep : std::uint8_t { nothing, inputs, outputs, both };

/// The same for one call, and which inputs have any effect on the derivative.
struct Needs {
  std::vector<bool> moves, keeps;
  bool keeps_outputs;
};

struct Traits {
  /// Its launches depend on its inputs' forms and layouts alone, and on no memory but theirs, so a Recording holds.
  bool replays = false;
  /// It may report a fault, and so must run even if its results are not used.
  bool checks = false;
  /// It calls code that changes more than arrays. Its results may be arrays that others hold.
  bool has_effect = false;
  /// It is a function with derivatives of its own, and `run` does no more than `expand`.
  bool is_call = false;
  /// Its rules only save work: what it expands to has the same results and derivatives, and `scan` fuses that.
  bool is_shorthand = false;
};

struct Rules {
  std::string_view name;
  /// The results' forms, or the user's error.
  Forms (*infer)(const Call& call);
  /// Launches kernels, or makes pending nodes. The results share no storage with the inputs, which it may let go of.
  Arrays (*run)(Call& call);
  /// The results' tangents, in any shape and type that convert to theirs. Without this rule they come from `expand`,
  /// or else from transposing `vjp`.
  Arrays (*jvp)(const Forward& forward) = nullptr;
  /// Each input's gradient, or `Array()` for zeros. A gradient may have a shape that its input broadcasts to, and any
  /// inexact type: it is summed and converted. For complex numbers it applies the conjugate transpose of the Jacobian.
  Arrays (*vjp)(const Backward& back) = nullptr;
  Keep keep = Keep::both;
  /// The results for a whole batch, each with a further first axis. Without this rule, or if it gives none, `expand`
  /// makes them, or else a loop.
  Arrays (*batch)(const Batched& batch) = nullptr;
  /// The same results from other operations. A transformation that finds no rule of its own goes through those.
  Arrays (*expand)(const Call& call) = nullptr;
  /// In place of `keep`, given the inputs whose gradients are wanted.
  Needs (*needs)(const Call& call, const std::vector<bool>& wanted) = nullptr;
  /// For one that has no results: which inputs it writes.
  bool (*writes)(const Attributes& attributes, std::size_t input) = nullptr;
  /// How messages speak of a call, if its name says too little.
  std::string (*label)(const Attributes& attributes) = nullptr;
  Traits traits = {};
};

/// Making one adds it to the table. It lives for ever.
struct Primitive : Rules {
  explicit Primitive(const Rules& rules) noexcept;

  Needs needs_of(const Call& call, const std::vector<bool>& wanted) const;

  std::string label_of(const Attributes& attributes) const;

  /// The table, as a list.
  static const Primitive* first();
  const Primitive* const next;
};

/// Checks the call, and has the innermost transformation that follows any of its inputs deal with it, or else runs it.
Arrays apply(const Primitive& primitive, Attributes attributes, Arrays inputs);

/// The same for one result.
inline Array apply_one(const Primitive& primitive, Attributes attributes, Arrays inputs) {
  return std::move(apply(primitive, std::move(attributes), std::move(inputs))[0]);
}

/// The same for a call that has its results' forms.
Arrays dispatch(Call& call);

/// A list that alone holds the item. Braces would copy it.
template <class T>
std::vector<T> only(T item) {
  std::vector<T> list;
  list.reserve(1);
  list.push_back(std::move(item));
  return list;
}

/// Throws the ValueError for a derivative that has to pass through `what`.
[[noreturn]] void fail_no_derivative(std::string_view what);

// Rules that several primitives share.

/// For `infer`: the form of the first input.
Forms like_input(const Call& call);
/// For `writes`.
inline bool first_input(const Attributes& /*attributes*/, std::size_t input) { return input == 0; }
/// For `jvp`, where the results are linear in all the inexact inputs together.
Arrays linear(const Forward& forward);
/// For `jvp`: `vjp` is linear in its cotangents, and its own reverse derivative is the forward one.
Arrays transposed(const Forward& forward);
/// For `batch`, where the inputs may have any further axes in front, the same for all.
Arrays over_leading_axes(const Batched& batch);
/// For `batch`, where the first number is an axis, counted from the front, and all the inputs have it.
Arrays along_next_axis(const Batched& batch);

}  // namespace weft::graph
