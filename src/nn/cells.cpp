// The built-in cells. Each adds up what does not depend on the carry first, so that `scan` takes it out of the loop.
#include <weft/linalg.hpp>
#include <weft/nn/recurrent.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"
#include "nn/pure_step.hpp"

namespace weft::nn {
namespace {

using Carry = PureStep::Carry;
using Parameters = PureStep::Parameters;

/// A cell with no step yet, whose weights have a block of `out` rows for each gate.
CellDefinition gated(std::string_view kind, std::int64_t gates, std::int64_t in, std::int64_t out,
                     std::string_view extra, const CellOptions& options) {
  const std::string where = cat("nn::", kind);
  check_size(where, "the number of inputs", in);
  check_size(where, "the hidden size", out);
  if (options.projection != 0) {
    if (kind != "lstm_cell") fail<ValueError>(where, ": only an LSTM has a projection");
    check_size(where, "the projection's size", options.projection);
  }
  const std::int64_t hidden = options.projection != 0 ? options.projection : out;
  CellDefinition cell{.description = describe(kind, in, out, extra, options.bias),
                      .features = in,
                      .carry = {{"hidden", {hidden}, options.init_state}},
                      .parameters = {{"weight_ih", {gates * out, in}, or_uniform(options.init_weight_ih, out)},
                                     {"weight_hh", {gates * out, hidden}, or_uniform(options.init_weight_hh, out)}},
                      .step = {},
                      .train_state = options.train_state};
  if (options.bias) {
    for (const char* const name : {"bias_ih", "bias_hh"})
      cell.parameters.push_back({name, {gates * out}, or_uniform(options.init_bias, out)});
  }
  if (options.input_dropout != 0 || options.hidden_dropout != 0)
    cell.masks = {{"weight_ih", {in}, options.input_dropout}, {"weight_hh", {hidden}, options.hidden_dropout}};
  return cell;
}

/// `x` times a weight, after the mask of that name if there is one.
Array product(const Parameters& parameter, const Array& x, std::string_view weight) {
  const Array* const mask = parameter.mask(weight);
  return matmul(mask != nullptr ? x * *mask : x, parameter.find(weight).T());
}

/// What goes into the gates of a cell that treats its input and its hidden state alike.
Array summed_gates(const Parameters& parameter, const Array& x, const Array& hidden, bool bias) {
  Array gates = product(parameter, x, "weight_ih");
  if (bias) gates = std::move(gates) + parameter.find("bias_ih") + parameter.find("bias_hh");
  return std::move(gates) + product(parameter, hidden, "weight_hh");
}

Array gate(const Array& gates, std::int64_t place, std::int64_t width) {
  return gates(all(), slice(place * width, (place + 1) * width));
}

}  // namespace

Cell::Cell(CellDefinition definition) : definition_(std::make_shared<const CellDefinition>(std::move(definition))) {
  if (!definition_->step) fail<ValueError>("nn::Cell: ", definition_->description, " has no step function");
  if (definition_->carry.empty()) fail<ValueError>("nn::Cell: ", definition_->description, " carries nothing");
  for (const CellMask& mask : definition_->masks)
    check_range("nn::Cell", named("the probability of the mask", mask.name), mask.probability, 0, 1);
}

const CellDefinition& Cell::definition() const {
  if (!definition_) fail<ValueError>("nn::Cell: it holds nothing: it was default-constructed or moved from");
  return *definition_;
}

std::string to_string(const Cell& cell) {
  return cat(cell.definition().description, "  ", recurrence(cell).parameter_count(), " parameters");
}

std::ostream& operator<<(std::ostream& out, const Cell& cell) { return out << to_string(cell); }

// Elman, "Finding structure in time" (1990).
Cell rnn_cell(std::int64_t in, std::int64_t out, Activation function, const CellOptions& options) {
  CellDefinition cell = gated("rnn_cell", 1, in, out, function.name(), options);
  const bool is_known = function.name() != "custom";
  const PureStep step{[function = std::move(function), bias = options.bias](const Parameters& parameter, const Array& x,
                                                                            const Carry& carry) {
    return Carry{function(summed_gates(parameter, x, carry[0], bias))};
  }};
  cell.step = step;
  // A user's function may read what changes between calls, so its step must not pass for a pure one.
  if (!is_known)
    cell.step = [step](const Context& context, const Array& x, const Carry& carry) { return step(context, x, carry); };
  return Cell(std::move(cell));
}

// Hochreiter and Schmidhuber, "Long short-term memory" (1997). The projection: Sak, Senior and Beaufays (2014).
Cell lstm_cell(std::int64_t in, std::int64_t out, const CellOptions& options) {
  const bool projects = options.projection != 0;
  CellDefinition cell = gated("lstm_cell", 4, in, out, projects ? cat("projection ", options.projection) : "", options);
  cell.carry.push_back({"cell", {out}, options.init_state});
  if (projects)
    cell.parameters.push_back({"weight_hr", {options.projection, out}, or_uniform(options.init_weight_hh, out)});
  cell.step =
      PureStep{[out, projects, bias = options.bias](const Parameters& parameter, const Array& x, const Carry& carry) {
        const Array gates = summed_gates(parameter, x, carry[0], bias);
        const Array input = sigmoid(gate(gates, 0, out)), forget = sigmoid(gate(gates, 1, out));
        const Array candidate = tanh(gate(gates, 2, out)), output = sigmoid(gate(gates, 3, out));
        const Array memory = forget * carry[1] + input * candidate, hidden = output * tanh(memory);
        return Carry{projects ? product(parameter, hidden, "weight_hr") : hidden, memory};
      }};
  return Cell(std::move(cell));
}

// Cho and others (2014), with the reset gate applied after the product, as in PyTorch.
Cell gru_cell(std::int64_t in, std::int64_t out, const CellOptions& options) {
  CellDefinition cell = gated("gru_cell", 3, in, out, "", options);
  cell.step = PureStep{[out, bias = options.bias](const Parameters& parameter, const Array& x, const Carry& carry) {
    Array fresh = product(parameter, x, "weight_ih"), held = product(parameter, carry[0], "weight_hh");
    if (bias) {
      fresh = fresh + parameter.find("bias_ih");
      held = held + parameter.find("bias_hh");
    }
    const Array reset = sigmoid(gate(fresh, 0, out) + gate(held, 0, out));
    const Array update = sigmoid(gate(fresh, 1, out) + gate(held, 1, out));
    const Array candidate = tanh(gate(fresh, 2, out) + reset * gate(held, 2, out));
    return Carry{candidate + update * (carry[0] - candidate)};
  }};
  return Cell(std::move(cell));
}

}  // namespace weft::nn
