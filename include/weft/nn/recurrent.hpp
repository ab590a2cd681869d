// Recurrent cells, and the layers that run them over time as one fused loop.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>
#include <weft/elementwise.hpp>
#include <weft/nn/activations.hpp>
#include <weft/nn/layer.hpp>

namespace weft::nn {

/// A dropout mask that a recurrence draws for its cell in training.
struct CellMask {
  std::string name;
  Shape shape;  ///< of one row
  double probability;
  /// Whether each step has its own. Otherwise a row keeps one for a whole call: Gal and Ghahramani (2016).
  bool for_each_step = false;
};

/// A cell of your own. Weft's are all written this way.
struct CellDefinition {
  /// What it prints as, such as "lstm_cell(3, 4)".
  std::string description;
  /// Of a step's input, which is [batch, features].
  std::int64_t features;
  /// What goes from step to step, each with the shape of one row. The first is also the step's output.
  ///
  /// One named "hidden" starts from "initial_hidden" in the state, for one row or for each. Failing that it starts
  /// from the parameter of that name, if `train_state` is set, and else from zeros. Its initializer makes that
  /// parameter or, without `train_state`, that entry of the state.
  std::vector<Variable> carry;
  std::vector<Variable> parameters = {};
  /// Gives the new carry. It is the step of a `scan`: array code that does the same at every step.
  std::function<std::vector<Array>(const Context& context, const Array& x, const std::vector<Array>& carry)> step;
  bool train_state = false;
  /// The step gets them from `Context::mask`. They are drawn before the loop, which so stays fused. Their generator is
  /// "key" in the state.
  std::vector<CellMask> masks = {};
};

/// One step of a recurrence. A cheap handle that holds no arrays.
class Cell {
 public:
  /// No cell. Using it throws ValueError.
  Cell() = default;
  /// Throws ValueError if there is no step or no carry.
  explicit Cell(CellDefinition definition);

  bool has_value() const { return definition_ != nullptr; }
  const CellDefinition& definition() const;

 private:
  std::shared_ptr<const CellDefinition> definition_;
};

/// Its description and its parameter count.
std::string to_string(const Cell& cell);
std::ostream& operator<<(std::ostream& out, const Cell& cell);

/// An initializer of weights or biases that is not given is PyTorch's: uniform within `1 / sqrt(out)`.
struct CellOptions {
  bool bias = true;
  /// Makes the initial state a parameter: see CellDefinition::carry.
  bool train_state = false;
  Initializer init_state = {};
  Initializer init_weight_ih = {};
  Initializer init_weight_hh = {};
  Initializer init_bias = {};
  /// For an LSTM, as PyTorch's `proj_size`: "weight_hr" brings the output down to so many features.
  std::int64_t projection = 0;
  /// The probabilities of dropout on what "weight_ih" and "weight_hh" multiply. A row keeps its masks for a whole call.
  double input_dropout = 0;
  double hidden_dropout = 0;
};

// Their parameters are "weight_ih", "weight_hh", "bias_ih" and "bias_hh", with PyTorch's shapes and order of gates.
// They carry "hidden", and an LSTM also "cell". A size that is not positive throws ValueError.
Cell rnn_cell(std::int64_t in, std::int64_t out, Activation function = tanh, const CellOptions& options = {});
Cell lstm_cell(std::int64_t in, std::int64_t out, const CellOptions& options = {});
Cell gru_cell(std::int64_t in, std::int64_t out, const CellOptions& options = {});

// The layers below take [batch, time, features], or [time, batch, features] if they are time-major, and give sequences
// in the same order. An input of another rank, or with no steps, throws ShapeError.

struct RecurrenceOptions {
  bool return_sequence = false;  ///< every step's output, and not only the last one's [batch, out]
  bool time_major = false;
  bool reverse = false;  ///< from each row's end to its start; outputs stay at the places of their inputs
};

/// The cell run over a sequence. It adds no prefix to the cell's names.
Layer recurrence(Cell cell, RecurrenceOptions options = {});

struct StatefulOptions {
  bool time_major = false;
};

/// A recurrence that goes on from where its last call ended: the carry lives in the state, under its own names, until
/// `reset`. It takes one step, [batch, features], or a chunk of steps, and gives an output for each.
Layer stateful(Cell cell, StatefulOptions options = {});

struct BidirectionalOptions {
  bool return_sequence = true;  ///< else the output of the step that each direction takes last
  bool time_major = false;
  /// Joins the directions' outputs. If there is none, they are put side by side: [batch, time, 2 * out].
  std::function<Array(const Array& forward, const Array& backward)> merge = {};
};

/// A recurrence in each direction. Their names are prefixed "forward." and "backward.".
Layer bidirectional(const Cell& cell, const BidirectionalOptions& options = {});
Layer bidirectional(Cell forward, Cell backward, const BidirectionalOptions& options = {});

struct StackedOptions {
  bool return_sequence = false;
  bool time_major = false;
  bool bidirectional = false;
  double dropout = 0;  ///< between one layer and the next
};

/// Recurrences of which each reads all the outputs of the one before. Their names are prefixed "0.", "1.", ...
/// Throws ValueError if there is no cell, and ShapeError if one does not take as many features as the last gives.
Layer stacked(const std::vector<Cell>& cells, const StackedOptions& options = {});

/// What a state dict does not say.
struct PyTorchOptions {
  std::string prefix = {};         ///< of the module's names within a larger model's, such as "encoder."
  Activation nonlinearity = tanh;  ///< of a `torch.nn.RNN`
  bool return_sequence = true;
  bool time_major = false;  ///< the opposite of `batch_first`
};

struct Imported {
  Layer model;
  Tree parameters;
  Tree state;
};

/// The `stacked` model that the state dict of a `torch.nn.RNN`, `LSTM` or `GRU` describes, with its parameters. The
/// kind, sizes, layers, directions, biases and projection are read from the names and shapes. An entry that is missing,
/// unknown or of the wrong shape throws ValueError or ShapeError, which names it.
Imported from_pytorch(const Tree& state_dict, const PyTorchOptions& options = {});

}  // namespace weft::nn
