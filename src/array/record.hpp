// The hook through which gradients and `scan` see the operations that a thread runs.
//
// What is recorded is storages, so views need no hook. Lazy operations are recorded by `defer`. Any other begins with
//
//     if (array::is_recorded(a, b)) return array::record({"name", {a, b}, pullback}, [&] { return name(a, b); });
//
// and one that has no derivative gives no pullback. While nothing records, that costs one load for each operand.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "array/node.hpp"
#include "base/function_ref.hpp"

namespace weft::array {

using Arrays = std::vector<Array>;

/// A gradient that is `scatter_add(zeros, indices, updates, axis)`, and need not be written out.
struct Scattered {
  Array indices, updates;
  std::size_t axis;
};

/// What a pullback is given. Inputs and outputs hold what they held when the operation ran, if it asked to keep them.
struct Backward {
  Arrays inputs, outputs;
  /// One for each output, of its shape and type: zeros where no gradient has `reached` it.
  Arrays cotangents;
  std::vector<bool> reached;
  /// The inputs whose gradients will be used.
  std::vector<bool> wanted;
  /// For an operation that reads few of its first input's elements: takes that input's gradient in this form instead.
  std::function<void(Scattered)> scatter = {};
};

/// Gives each input's gradient, or `Array()` for zeros. It is ordinary array code, and so can be differentiated in
/// turn. A gradient may have a shape that its input broadcasts to, and any inexact type: it is summed and converted.
/// For complex numbers it applies the conjugate transpose of the Jacobian.
using Pullback = std::function<Arrays(const Backward&)>;

enum class Keep : std::uint8_t { nothing, inputs, outputs, both };

struct Operation {
  std::string_view name;
  Arrays inputs;
  Pullback pullback = {};
  Keep keep = Keep::both;
};

/// A lazy operation: what its Node said.
struct Deferred {
  std::string_view name;
  Formula formula;
  const Reducer* reducer;
  AxisSet reduced;
};

/// Is told of each operation on the storages that it tracks, from when it is made until `stop`. Those of a thread nest.
/// While one is being told, only those around it are listening.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() { stop(); }

  /// Must be called on the innermost.
  void stop();

  /// The number under which the array's storage is tracked.
  std::optional<std::size_t> find(const Array& array) const;

  virtual void deferred(const Deferred& what, std::span<const Input> inputs, const Array& result) = 0;
  virtual void ran(const Operation& operation, const Arrays& outputs) = 0;
  /// `target` is about to get the elements of `source` or, if there is none, whatever `writer` makes.
  virtual void writes(std::string_view writer, const Array& target, const Array* source) = 0;
  /// A tracked array is used where its results will not be seen.
  virtual void loses(std::string_view why) = 0;
  /// The thread did what is more than a function of arrays: it wrote one, read one on the host, or drew random numbers.
  virtual void has_effect() {}
  /// Whether it would rather that products waited until their results are needed.
  virtual bool defers_products() const { return false; }

  Recorder* outer() const { return outer_; }
  /// Like `outer`, but paused ones count too.
  Recorder* below() const { return below_; }

 protected:
  void track(const Array& array, std::size_t number);

 private:
  struct Tracked {
    std::weak_ptr<Storage> storage;  // which keeps its address from being used again
    std::size_t number;
  };

  std::unordered_map<const Storage*, Tracked> tracked_;
  Recorder *outer_, *below_;
  bool listening_ = true;
};

/// While this lives, the recorders that exist on this thread are told nothing.
class Pause {
 public:
  Pause();
  /// For users' code, which may use no tracked array but those `given` and views of them. Each `is_argument`.
  explicit Pause(const Arrays& given);
  /// Leaves `listener` and those around it listening.
  explicit Pause(Recorder* listener);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  Recorder* listener_;
  const Arrays* given_;
};

/// The innermost recorder that is listening on this thread, or null.
Recorder* listener();

/// Of an array that some recorder tracks. Throws ValueError if that is another thread's.
bool is_heard(const Array& array);

/// Whether an operation on any of the arrays must be recorded.
template <class... More>
bool is_recorded(const Array& array, const More&... more) {
  const View* const view = detail::Access::view(array).get();
  if (view != nullptr && view->storage->recorders.load(std::memory_order_relaxed) > 0 && is_heard(array)) return true;
  if constexpr (sizeof...(More) > 0) return is_recorded(more...);
  return false;
}
bool is_recorded(const Arrays& arrays);

/// Runs `compute` unheard, and records its results as the operation's.
Array record(const Operation& operation, FunctionRef<Array()> compute);
Arrays record(const Operation& operation, FunctionRef<Arrays()> compute);

void record_deferred(const Deferred& what, std::span<const Input> inputs, const Array& result);

/// Before a write of `source` or, if that is null, of elements that have no derivative and that `inputs` went into.
void record_write(std::string_view writer, const Array& target, const Array* source, const Arrays& inputs = {});

/// See Recorder::has_effect.
void record_effect();

/// The same for a change to state that outlives the operation at hand, such as a generator's. A Pause does not hide it.
void record_lasting_effect();

/// An operation reads `array` without having recorded itself, which would make its gradient silently zero.
void record_loss(const Array& array);

/// `array` if it alone holds its storage and is all of it in row-major order, else a copy that does.
Array owned(Array array);

}  // namespace weft::array
