// What a layer is, how to make its arrays and run it, and how to write one.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <weft/nn/init.hpp>
#include <weft/tree.hpp>

namespace weft::nn {
namespace detail {
struct LayerNode;
struct Call;
struct Masks;
}  // namespace detail

struct LayerDefinition;

/// Describes a computation, and holds no arrays: parameters and state are passed in. A cheap handle that any thread may
/// use. It prints as a list of its layers with their parameter counts.
class Layer {
 public:
  /// No layer. Using it throws ValueError.
  Layer() = default;
  /// Throws ValueError unless there is one forward function, or if a name is empty or used twice, or an extent is
  /// negative.
  explicit Layer(LayerDefinition definition);

  bool has_value() const { return node_ != nullptr; }

  /// The numbers in all its parameters, its children's included.
  std::int64_t parameter_count() const;

 private:
  friend struct detail::LayerNode;
  std::shared_ptr<const detail::LayerNode> node_;
};

std::string to_string(const Layer& layer);
std::ostream& operator<<(std::ostream& out, const Layer& layer);

/// A model's arrays. Training changes the parameters, and `apply` the state.
struct Setup {
  Tree parameters;
  Tree state;

  Setup to(Device device) const { return {parameters.to(device), state.to(device)}; }
};

/// Draws the arrays on `device`. Throws TypeError unless `type` is a real floating type.
Setup setup(Rng& rng, const Layer& layer, DType type = f32, Device device = default_device());

/// A batch of sequences that are padded to one length. What the padding holds reaches no output and no gradient.
class Sequences {
 public:
  /// `values` is [batch, time, ...], or [time, batch, ...] for a time-major model, and `lengths` is [batch] integers
  /// on any device. It waits for that device, and throws ValueError for a length below 0 or past the padding.
  explicit Sequences(Array values, Array lengths);

  const Array& values() const { return values_; }
  /// As i32, on the values' device.
  const Array& lengths() const { return lengths_; }

 private:
  Array values_, lengths_;
};

/// Dropout acts in training alone.
enum class Mode : std::uint8_t { train, test };

struct Output {
  Array y;
  Tree state;  ///< for the next call
};

/// Runs the layer where its input is. A parameter that is missing throws ValueError, and one whose shape is wrong, or
/// whose type or device is not the input's, throws ShapeError, TypeError or DeviceError. Each error names it.
Output apply(const Layer& layer, const Array& x, const Tree& parameters, const Tree& state, Mode mode = Mode::train);

/// The same for a sequence that is given as one [batch, ...] array for each step.
Output apply(const Layer& layer, const std::vector<Array>& steps, const Tree& parameters, const Tree& state,
             Mode mode = Mode::train);
Output apply(const Layer& layer, std::initializer_list<Array> steps, const Tree& parameters, const Tree& state,
             Mode mode = Mode::train);

/// The same for a padded batch. An output for every step is 0 past a row's end. A last step is each row's own, and 0
/// for a row that has none.
Output apply(const Layer& layer, const Sequences& batch, const Tree& parameters, const Tree& state,
             Mode mode = Mode::train);

struct Outputs {
  std::vector<Array> ys;
  Tree state;  ///< for the next call
};

/// Runs a layer that has several inputs or outputs. The first input must hold an array, and the others may be
/// `Array()`. A layer that takes one input acts on the first, and hands the others on after its output.
Outputs apply_many(const Layer& layer, const std::vector<Array>& inputs, const Tree& parameters, const Tree& state,
                   Mode mode = Mode::train);

/// The state without what stateful recurrences and attention's caches have carried, so that they start afresh.
Tree reset(const Layer& layer, Tree state);

/// The names in each tree that no part of the layer would ever look for there, such as misspelt ones.
std::vector<std::string> unused_names(const Layer& layer, const Tree& parameters, const Tree& state);

/// The layer's arrays, from one tree that has them all, as a state dict of PyTorch's does. It throws ValueError,
/// listing the names, if one is missing or unused, and ShapeError for a wrong shape. Generators that it lacks come from
/// `seed`.
Setup from_state_dict(const Layer& layer, const Tree& arrays, std::uint64_t seed = 0);

/// What a running layer is given beside its input. Names are the layer's own, without its parents' prefixes.
class Context {
 public:
  /// It has the declared shape, and is on the input's device. Throws ValueError if the layer has declared no such name.
  const Array& parameter(std::string_view name) const;

  /// An entry of the state, which must be there, or else `Array()` if it is not. Throws DeviceError unless it is on the
  /// input's device.
  Array state(std::string_view name) const;
  Array find_state(std::string_view name) const;
  /// Sets an entry of the state that `nn::apply` returns.
  void set_state(std::string_view name, Array value);

  Mode mode() const;
  /// Those of a padded batch, else `Array()`.
  const Array& lengths() const;
  /// The name as the trees and the error messages have it.
  std::string full_name(std::string_view name) const;

  /// Runs the child at this place among the definition's children.
  Array apply(std::size_t child, const Array& x);
  std::vector<Array> apply_many(std::size_t child, const std::vector<Array>& inputs);

  /// The arrays that a child would be run with, under its own names. Frozen ones count as parameters here.
  Setup arrays_of(std::size_t child) const;
  /// Runs a child with other arrays, such as ones that this layer has computed. Its new state is only returned.
  Outputs apply_with(std::size_t child, const std::vector<Array>& inputs, const Setup& arrays) const;

  /// In a cell's step: one of its definition's masks, as factors of shape [batch, ...]. They are 1 in `Mode::test`.
  const Array& mask(std::string_view name) const;

  /// How error messages speak of this layer.
  std::string title() const;

 private:
  friend struct detail::Call;
  friend struct detail::Masks;
  Context(detail::Call& call, const detail::LayerNode& node, const Context* parent, std::size_t place, Device device);

  detail::Call& call_;
  const detail::LayerNode& node_;
  const Context* parent_;
  std::size_t place_, first_parameter_;
  Device device_;
  const Tree* masks_ = nullptr;
};

/// An array that `setup` makes.
struct Variable {
  std::string name;
  Shape shape;
  Initializer initializer = {};  ///< zeros if there is none
};

/// A layer of your own. Weft's are all written this way.
struct LayerDefinition {
  /// What it prints as, such as "dense(3, 4)".
  std::string description;
  /// If it is given, the input must have this extent on its last axis, and the parameters' type.
  std::optional<std::int64_t> features = {};
  std::vector<Variable> parameters = {};
  std::vector<Variable> state = {};
  /// A child's names are prefixed with its own and a dot, unless that is empty.
  std::vector<std::pair<std::string, Layer>> children = {};
  /// Ordinary array code, which gradients pass through.
  std::function<Array(Context& context, const Array& x)> forward = {};
  /// The entries of its state that `reset` removes.
  std::vector<std::string> carried = {};
  /// Whether a sequence's first axis is time. If it is not given, the first child that says so decides.
  std::optional<bool> time_major = {};
  /// Whether it turns a sequence into something with no time axis. Then no output of the model is taken for padding.
  bool ends_sequence = false;
  /// In place of `forward`, for several inputs or outputs. `features` and the parameters' type go by the first input.
  std::function<std::vector<Array>(Context& context, const std::vector<Array>& inputs)> forward_many = {};
  /// Entries of the state that `setup` does not make, and that `unused_names` should not report.
  std::vector<std::string> optional_state = {};
  /// The parameters under these prefixes, its children's included, live in the state and are not trained.
  std::vector<std::string> frozen = {};
};

}  // namespace weft::nn
